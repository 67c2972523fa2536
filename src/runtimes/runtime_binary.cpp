#include "runtimes/runtime_binary.h"

#include <elf.h>

#include "image/unwind/elf_unwind_table.h"

namespace sonde::runtimes {
namespace {

// Without decoding, so some of these are made of other instructions' bytes.
template <typename Visit>
void for_each_x86_long_jump(ByteSpan code, LinkAddress start, Visit visit) {
  for (size_t at = 1; at + 5 <= code.size(); ++at) {
    const auto opcode = static_cast<uint8_t>(code[at]);
    const bool is_conditional = opcode >> 4 == 8 && code[at - 1] == std::byte{0x0f};
    if (opcode == 0xe9 || is_conditional) visit(start + (at + 5 + load<int32_t>(&code[at + 1])));
  }
}

// The function that this one jumps to most often, of those that start with a frame already in place.
std::optional<image::CodeRange> find_cold_part(const image::ElfFile& file, image::CodeRange hot) {
  const auto table = file.machine() == EM_X86_64 ? image::make_unwind_table(file) : nullptr;
  if (!table) return std::nullopt;
  std::map<LinkAddress, size_t> jumps;
  for_each_x86_long_jump(table->code_of(hot), hot.start, [&](LinkAddress target) {
    const auto function = target - hot.start < hot.size ? std::nullopt : table->function_at(target);
    if (function) ++jumps[function->start];
  });
  const image::FrameRule at_entry = image::function_entry_rule(image::UnwindCpu::x86_64);
  std::erase_if(jumps, [&](const auto& entry) {
    const image::FrameRule& rule = table->rule_at(entry.first, false);
    return rule.cfa_register == at_entry.cfa_register && rule.cfa_offset == at_entry.cfa_offset;
  });
  if (jumps.empty()) return std::nullopt;
  return table->function_at(std::ranges::max_element(jumps, {}, [](const auto& entry) { return entry.second; })->first);
}

}  // namespace

const RuntimeBinary::Symbols& RuntimeBinary::exported() const {
  return exported_.get([this] {
    Symbols found;
    const image::ElfSymbols symbols(*file_, file_->section_of_type(SHT_DYNSYM));
    found.reserve(symbols.size());
    for (size_t index = 0; index < symbols.size(); ++index) {
      const image::ElfSymbol symbol = symbols[index];
      if (symbol.section) found.try_emplace(symbol.name, image::CodeRange{symbol.address, symbol.size});
    }
    return found;
  });
}

std::optional<image::CodeRange> RuntimeBinary::find(std::string_view name) const {
  if (const auto found = exported().find(name); found != exported().end()) return found->second;
  const std::lock_guard lock(hidden_mutex_);
  const auto [known, is_new] = hidden_.try_emplace(std::string(name));
  const image::ElfSymbols symbols(*file_, is_new ? file_->section_of_type(SHT_SYMTAB) : nullptr);
  for (size_t index = 0; index < symbols.size() && !known->second; ++index) {
    const image::ElfSymbol symbol = symbols[index];
    if (symbol.section && symbol.name == name) known->second = {symbol.address, symbol.size};
  }
  return known->second;
}

std::vector<image::CodeRange> RuntimeBinary::parts_of_function(image::CodeRange hot) const {
  const std::lock_guard lock(parts_mutex_);
  const auto [parts, is_new] = parts_.try_emplace(hot.start, 1, hot);
  if (const auto cold = is_new ? find_cold_part(*file_, hot) : std::nullopt) parts->second.push_back(*cold);
  return parts->second;
}

}  // namespace sonde::runtimes
