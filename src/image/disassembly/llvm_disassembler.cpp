// Decodes through LLVM's C interface, which is the same in every version. So sonde builds without LLVM, and uses
// whichever the machine has. That interface gives only text, from which the flow and the addresses are read.
#include <elf.h>

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "base/shared_library.h"
#include "base/text.h"
#include "image/disassembler.h"
#include "image/disassembly/spelling.h"

namespace sonde::image {
namespace {

constexpr size_t longest_x86_instruction = 15;
constexpr size_t arm64_instruction_size = 4;

// The newest first, as it knows the most instructions.
std::vector<std::string> llvm_sonames() {
  if (const char* chosen = std::getenv("SONDE_LIBLLVM"); chosen && *chosen) return {chosen};
  constexpr int oldest = 15, newest = 40;
  std::vector<std::string> sonames;
  for (int version = newest; version >= oldest; --version) {
    // LLVM's own name changed at 18. Before that, Debian and SUSE each had another.
    if (version >= 18) sonames.push_back(fmt::format("libLLVM.so.{}.1", version));
    if (version <= 18) {
      for (const char* pattern : {"libLLVM-{}.so", "libLLVM-{}.so.1", "libLLVM.so.{}"})
        sonames.push_back(fmt::format(fmt::runtime(pattern), version));
    }
  }
  return sonames;
}

// What llvm-c/Disassembler.h and llvm-c/Target.h declare.
struct Llvm : SharedLibrary {
  static constexpr uint64_t hex_immediates = 2, other_syntax = 4;
  using Create = void*(const char* triple, const char* cpu, const char* features, void* user_data, int tag_type,
                       void* operand_callback, void* symbol_callback);
  using SetOptions = int(void* context, uint64_t options);
  using Decode = size_t(void* context, const void* bytes, uint64_t size, uint64_t address, char* text, size_t capacity);
  using Dispose = void(void* context);

  Llvm() : SharedLibrary(llvm_sonames(), "LLVM's library, version 15 or later: libllvm19 or llvm-libs, for example") {
    for (const char* target : {"X86", "AArch64"}) {
      for (const char* part : {"TargetInfo", "TargetMC", "Disassembler"}) {
        if (auto* const initialize = find<void()>(fmt::format("LLVMInitialize{}{}", target, part))) initialize();
      }
    }
  }

  Create* create = require<Create>("LLVMCreateDisasmCPUFeatures");
  SetOptions* set_options = require<SetOptions>("LLVMSetDisasmOptions");
  Decode* decode = require<Decode>("LLVMDisasmInstruction");
  Dispose* dispose = require<Dispose>("LLVMDisasmDispose");
};

const char* triple_of(uint16_t machine) {
  switch (machine) {
    case EM_X86_64:
      return "x86_64-linux-gnu";
    case EM_386:
      return "i386-linux-gnu";
    case EM_AARCH64:
      return "aarch64-linux-gnu";
    default:
      return nullptr;
  }
}

// As LLVM prints one: "0x10" or "-0x10".
std::optional<uint64_t> parse_displacement(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  const auto size = parse_unsigned(text.substr(is_negative));
  return size && is_negative ? -*size : size;
}

Flow x86_flow(std::string_view mnemonic) {
  if (mnemonic.starts_with("call") || mnemonic.starts_with("lcall")) return Flow::call;
  if (mnemonic.starts_with("ret") || mnemonic.starts_with("lret") || mnemonic.starts_with("iret")) return Flow::back;
  if (mnemonic.starts_with("jmp") || mnemonic.starts_with("ljmp")) return Flow::jump;
  const bool may_jump = mnemonic.starts_with('j') || mnemonic.starts_with("loop") || mnemonic == "xbegin";
  return may_jump ? Flow::conditional_jump : Flow::next;
}

// Of "-0x10(%rip)" or "[rip - 0x10]". With a segment before it, it names no address that we know.
std::optional<uint64_t> rip_displacement(std::string_view operands) {
  const size_t rip = operands.find("rip");
  if (rip == std::string_view::npos) return std::nullopt;
  const size_t start = operands.find_last_of(" *", rip) + 1;
  std::string_view memory = operands.substr(start);
  if (!memory.starts_with("[rip")) return memory.starts_with('(') ? 0 : parse_displacement(take_until(memory, '('));
  if (memory.starts_with("[rip]")) return 0;
  const bool is_negative = memory.starts_with("[rip -");
  take_until(memory, 'x');
  const auto size = parse_hex(take_until(memory, ']'));
  return size && is_negative ? -*size : size;
}

void find_x86_addresses(Instruction& instruction, uint64_t address, uint64_t address_mask) {
  const uint64_t next = address + instruction.size;
  instruction.flow = x86_flow(last_word(instruction.mnemonic));
  const bool branches =
      instruction.flow != Flow::next && instruction.flow != Flow::back && instruction.mnemonic != "jmpabs";
  if (const auto distance = branches ? parse_displacement(instruction.operands) : std::nullopt) {
    instruction.target = (next + *distance) & address_mask;
    instruction.operands.clear();
  } else if (const auto displacement = rip_displacement(instruction.operands)) {
    instruction.datum = next + *displacement;
  }
}

Flow arm64_flow(std::string_view mnemonic) {
  if (mnemonic == "bl" || mnemonic.starts_with("blr")) return Flow::call;
  if (mnemonic.starts_with("ret") || mnemonic.starts_with("eret") || mnemonic == "drps") return Flow::back;
  if (mnemonic == "b" || mnemonic == "br" || mnemonic.starts_with("bra")) return Flow::jump;
  const bool may_jump = mnemonic.starts_with("b.") || mnemonic.starts_with("bc.") || mnemonic.starts_with("cb") ||
                        is_among(mnemonic, " tbz tbnz ");
  return may_jump ? Flow::conditional_jump : Flow::next;
}

// A distance is the last operand, as in "tbz w0, #0x3, #-0x8" and "ldr x0, #0x10".
void find_arm64_addresses(Instruction& instruction, uint64_t address) {
  constexpr uint64_t page_size = 4096;
  std::string& operands = instruction.operands;
  instruction.flow = arm64_flow(instruction.mnemonic);
  const bool branches = instruction.flow != Flow::next && instruction.flow != Flow::back;
  if (!branches && !is_among(instruction.mnemonic, " adr adrp ldr ldrsw prfm ")) return;
  const size_t mark = operands.rfind('#');
  if (mark == std::string::npos || operands.find('[') != std::string::npos) return;
  const auto distance = parse_displacement(std::string_view(operands).substr(mark + 1));
  if (!distance) return;
  operands.resize(mark);
  if (branches) {
    instruction.target = address + *distance;
  } else if (instruction.mnemonic == "adrp") {  // What starts its page is of no interest.
    operands += fmt::format("{:#x}", (address & -page_size) + *distance);
  } else {
    instruction.datum = address + *distance;
    operands += fmt::format("{:#x}", *instruction.datum);
  }
}

class LlvmDisassembler : public Disassembler {
 public:
  using Handle = std::unique_ptr<void, Llvm::Dispose*>;

  LlvmDisassembler(const Llvm& llvm, Handle handle, uint16_t machine, Syntax syntax)
      : llvm_(llvm), handle_(std::move(handle)), machine_(machine), syntax_(syntax) {
    // Another syntax means a new printer, which would forget earlier options.
    if (is_x86() && syntax == Syntax::intel) llvm.set_options(handle_.get(), Llvm::other_syntax);
    llvm.set_options(handle_.get(), Llvm::hex_immediates);
  }

  Instruction decode(ByteSpan bytes, uint64_t address) override {
    if (!is_x86()) return decode_piece(bytes, address);
    bytes = bytes.first(std::min(bytes.size(), longest_x86_instruction));
    Instruction whole = decode_piece(bytes, address);
    // LLVM gives some prefixes as instructions of their own.
    while (whole.size < bytes.size() && is_lone_x86_prefix(whole, bytes.subspan(whole.size))) {
      Instruction rest = decode_piece(bytes.subspan(whole.size), address + whole.size);
      if (rest.mnemonic == bad_mnemonic) break;
      rest.size += whole.size;
      rest.mnemonic.insert(0, whole.mnemonic + ' ');
      whole = std::move(rest);
    }
    respell_x86(whole, bytes.first(whole.size), syntax_);
    return whole;
  }

 private:
  bool is_x86() const { return machine_ != EM_AARCH64; }

  Instruction decode_piece(ByteSpan bytes, uint64_t address) const {
    char text[256];
    const size_t size = llvm_.decode(handle_.get(), bytes.data(), bytes.size(), address, text, sizeof text);
    if (size == 0 || size > bytes.size()) {
      return {static_cast<uint32_t>(is_x86() ? 1 : std::min(bytes.size(), arm64_instruction_size)),
              std::string(bad_mnemonic)};
    }
    Instruction instruction{.size = static_cast<uint32_t>(size)};
    set_text(instruction, text);
    if (is_x86()) {
      find_x86_addresses(instruction, address, machine_ == EM_386 ? UINT32_MAX : UINT64_MAX);
    } else {
      find_arm64_addresses(instruction, address);
    }
    return instruction;
  }

  const Llvm& llvm_;
  Handle handle_;
  uint16_t machine_;
  Syntax syntax_;
};

}  // namespace

Result<std::unique_ptr<Disassembler>> Disassembler::make(uint16_t machine, Syntax syntax) {
  const char* triple = triple_of(machine);
  if (!triple) {
    return fail("cannot disassemble", fmt::format("its code is for neither x86 nor arm64 (ELF machine {})", machine),
                "`sonde report --sort srcline` shows the hottest lines for any CPU");
  }
  const Llvm& llvm = *SONDE_TRY(load_library<Llvm>("cannot disassemble"));
  const char* features = machine == EM_AARCH64 ? "+all" : "";
  LlvmDisassembler::Handle handle(llvm.create(triple, "", features, nullptr, 0, nullptr, nullptr), llvm.dispose);
  if (!handle) {
    return fail("cannot disassemble", fmt::format("this machine's LLVM was built without {}", triple),
                "name another libLLVM in SONDE_LIBLLVM");
  }
  return std::make_unique<LlvmDisassembler>(llvm, std::move(handle), machine, syntax);
}

}  // namespace sonde::image
