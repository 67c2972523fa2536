#include "probe/code/indirect_jumps.h"

#include <algorithm>

#include "base/text.h"
#include "image/elf/elf_tables.h"

namespace sonde::probe {
namespace {

// The nearest instruction before `user` that has the register as its destination. Null if none is near.
const PlacedInstruction* last_writer(const MachineCode& code, const Routine& routine, const PlacedInstruction& user,
                                     const std::string& name, ptrdiff_t max_steps) {
  for (const PlacedInstruction* each = &user; each != routine.instructions.data() && &user - each < max_steps;) {
    --each;
    if (code.is_arm64() ? each->operands.starts_with(name + ",")
                        : each->operands.ends_with("," + name) || each->operands == name)
      return each;
  }
  return nullptr;
}

// In a file that can move, a relocation may be all that says what a pointer is.
std::optional<LinkAddress> pointer_at(const image::ElfFile& file, LinkAddress place) {
  for (const image::Section& section : file.sections()) {
    if (!(section.flags & SHF_ALLOC)) continue;
    const image::Relocations relocations(file, section);
    for (size_t index = 0; index < relocations.size(); ++index) {
      if (const image::Relocation relocation = relocations[index]; relocation.place == raw(place))
        return LinkAddress{relocation.symbol == 0 ? static_cast<uint64_t>(relocation.addend) : 0};
    }
  }
  const ByteSpan bytes = file.bytes_from(place);
  if (bytes.size() < sizeof(uint64_t)) return std::nullopt;
  return LinkAddress{file.is_64_bit() ? load<uint64_t>(bytes.data()) : load<uint32_t>(bytes.data())};
}

// For x86's "0x402010(,%rax,8)", or "(%rdx,%rax,8)" after a `lea`.
std::optional<LinkAddress> first_table_entry(MachineCode& code, const Routine& routine, const PlacedInstruction& load) {
  constexpr ptrdiff_t farthest_base = 4096;
  std::string_view operand = std::string_view(load.operands).substr(load.operands.starts_with('*') ? 1 : 0);
  const std::string_view displacement = take_until(operand, '(');
  const std::string base(take_until(operand, ','));
  std::optional<uint64_t> table = parse_hex(displacement);
  if (!base.empty()) {
    const PlacedInstruction* writer = last_writer(code, routine, load, base, farthest_base);
    table = writer && writer->mnemonic == "lea" && displacement.empty() ? writer->datum : std::nullopt;
  }
  return table ? pointer_at(code.file(), LinkAddress{*table}) : std::nullopt;
}

bool reads_table(const PlacedInstruction& load) {
  constexpr std::string_view scaled_indexes[] = {",8)", ",4)", " #3]"};
  return std::ranges::any_of(scaled_indexes,
                             [&](std::string_view each) { return load.operands.find(each) != std::string::npos; });
}

}  // namespace

JumpReach reach_of_indirect_jump(MachineCode& code, const Routine& routine, const PlacedInstruction& jump) {
  if (jump.datum) return JumpReach::outside;
  if (jump.mnemonic.starts_with("notrack")) return JumpReach::within;

  constexpr ptrdiff_t farthest_source = 24;
  const PlacedInstruction* source = &jump;
  for (std::string name = jump.operands.substr(code.is_arm64() ? 0 : 1);
       source && name.find_first_of("([,") == std::string::npos;) {
    source = last_writer(code, routine, *source, name, farthest_source);
    if (!source || source->mnemonic != "mov") break;
    name = code.is_arm64() ? source->operands.substr(source->operands.rfind(' ') + 1)
                           : source->operands.substr(0, source->operands.rfind(','));
  }
  // Code that can move keeps distances in its tables, and adds one to a base.
  const bool is_sum = source && ((source->mnemonic == "add" && !source->operands.starts_with('$') &&
                                  source->operands.find(", #") == std::string::npos) ||
                                 (source->mnemonic == "lea" && source->operands.starts_with("(%")));
  if (is_sum) return JumpReach::within;

  const bool is_indexed = source && reads_table(*source);
  if (const auto entry = is_indexed && !code.is_arm64() ? first_table_entry(code, routine, *source) : std::nullopt) {
    const Routine* owner = code.routine_at(*entry);
    if (routine.range.contains(*entry) && *entry != routine.range.start) return JumpReach::within;
    if (owner && owner->range.start == *entry && !owner->has_hidden_entries) return JumpReach::outside;
  }
  const bool has_unreached_code = std::ranges::any_of(
      routine.instructions, [](const PlacedInstruction& each) { return !each.is_reached && !each.is_padding(); });
  // For arm64, some compilers do not describe how a frame is taken down.
  if (code.has_frame(jump.address) && (has_unreached_code || !code.is_arm64())) return JumpReach::within;
  if (!has_unreached_code) return JumpReach::outside;
  // Other jumps, or exceptions, may be what leads to the code that was not reached.
  const bool has_other_ways = std::ranges::any_of(routine.instructions, [&](const PlacedInstruction& each) {
    return &each != &jump && (each.is_indirect_jump() || each.flow == image::Flow::call);
  });
  if (!has_other_ways) return JumpReach::within;
  return is_indexed ? JumpReach::unknown : JumpReach::outside;
}

}  // namespace sonde::probe
