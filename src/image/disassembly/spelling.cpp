#include "image/disassembly/spelling.h"

#include <algorithm>

#include <absl/strings/str_replace.h>

#include "base/text.h"

namespace sonde::image {
namespace {

bool is_x86_prefix(std::string_view word) {
  return word.starts_with('{') ||
         is_among(word,
                  " lock rep repne data16 data32 addr16 addr32 rex64 cs ds es fs gs ss notrack xacquire xrelease ");
}

// A register that is an operand itself, and no part of an address. A shift's count says nothing of the size.
bool has_sizing_register(std::string_view operands, bool is_shift) {
  if (is_shift && operands.starts_with("%cl,")) operands.remove_prefix(4);
  const std::string_view first = operands.substr(0, operands.find(','));
  const std::string_view last = operands.substr(operands.rfind(',') + 1);
  const auto is_register = [](std::string_view text) {
    return text.starts_with('%') && text.find_first_of(":)") == std::string_view::npos;
  };
  return is_register(first) || is_register(last);
}

bool has_needless_suffix(std::string_view mnemonic, std::string_view operands) {
  if (mnemonic.size() < 3 || std::string_view("bwlq").find(mnemonic.back()) == std::string_view::npos) return false;
  const std::string_view stem = mnemonic.substr(0, mnemonic.size() - 1);
  if (is_among(stem, " call jmp ret push pop pushf popf ")) return mnemonic.back() != 'w';
  if (is_among(stem, " shl shr sar rol ror rcl rcr ")) return has_sizing_register(operands, true);
  if (stem == "mov" && operands.find("mm") != std::string_view::npos) return false;
  // Every cmov has a suffix here, so the 'l' of "cmovl" is never taken for one.
  const bool takes_suffix =
      stem.starts_with("cmov") ||
      is_among(
          stem,
          " mov add sub cmp lea test xor and or inc dec neg not adc sbb mul imul div idiv xchg xadd cmpxchg movabs"
          " bt bts btr btc bsf bsr bswap tzcnt lzcnt popcnt shld shrd shlx shrx sarx rorx mulx andn bzhi bextr blsi"
          " blsr blsmsk pdep pext adcx adox movbe stos lods scas in out rdrand rdseed rdfsbase wrfsbase rdgsbase"
          " wrgsbase movnti ");
  return takes_suffix && has_sizing_register(operands, false);
}

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  for (size_t at = 0; !word.empty() && (at = words.find(word, at + 1)) != std::string_view::npos;) {
    if (words[at - 1] == ' ' && words[at + word.size()] == ' ') return true;
  }
  return false;
}

void set_text(Instruction& instruction, std::string_view printed) {
  for (std::string_view word; !(word = take_word(printed)).empty();) {
    if (!instruction.mnemonic.empty()) instruction.mnemonic += ' ';
    instruction.mnemonic += word;
    if (!is_x86_prefix(word)) break;
  }
  printed = trim(printed);
  instruction.operands = absl::StrReplaceAll({printed.data(), printed.size()}, {{"\t", " "}});
}

bool is_lone_x86_prefix(const Instruction& instruction, ByteSpan following) {
  if (!instruction.operands.empty()) return false;
  const bool is_x87 = (std::to_integer<int>(following[0]) & 0xf8) == 0xd8;
  return instruction.mnemonic == "wait" ? is_x87 : is_x86_prefix(last_word(instruction.mnemonic));
}

void respell_x86(Instruction& instruction, ByteSpan bytes, Syntax syntax) {
  std::string& mnemonic = instruction.mnemonic;
  instruction.operands = absl::StrReplaceAll(
      instruction.operands, {{", ", ","}, {" + ", "+"}, {" - ", "-"}, {" {", "{"}, {"+riz", ""}, {",%riz", ""}});
  if (mnemonic.starts_with("wait f")) mnemonic.replace(0, mnemonic.starts_with("wait fn") ? 7 : 6, "f");
  if (syntax == Syntax::att && has_needless_suffix(last_word(mnemonic), instruction.operands)) mnemonic.pop_back();

  // The kernel pads with these as it patches itself. Where they govern no address, LLVM leaves them out.
  for (const auto& [prefix, name] : {std::pair(0x2e, "cs"), std::pair(0x3e, "ds")}) {
    if (bytes.size() < 2 || bytes[0] != std::byte(prefix) || is_x86_prefix(mnemonic.substr(0, mnemonic.find(' '))))
      continue;
    instruction.operands =
        absl::StrReplaceAll(instruction.operands, {{std::string("%") + name + ':', ""}, {std::string(name) + ':', ""}});
    mnemonic.insert(0, std::string(name) + ' ');
  }
}

}  // namespace sonde::image
