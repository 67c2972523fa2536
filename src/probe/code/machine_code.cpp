#include "probe/code/machine_code.h"

#include <algorithm>
#include <set>

#include "image/disassembly/spelling.h"
#include "image/unwind/elf_unwind_table.h"

namespace sonde::probe {
namespace {

// A damaged symbol can claim a whole file.
constexpr uint64_t largest_routine = 4 << 20;

class RoutineDecoder {
 public:
  RoutineDecoder(image::Disassembler& disassembler, image::LinkedBytes code)
      : disassembler_(disassembler), code_(code) {}

  Routine run() {
    routine_.range = {code_.start, code_.start + code_.bytes.size()};
    follow_jumps();
    std::vector<AddressRange> gaps;
    LinkAddress covered = code_.start;
    for (const auto& [address, instruction] : found_) {
      if (address > covered) gaps.push_back({covered, address});
      covered = std::max(covered, instruction.end());
    }
    if (covered < routine_.range.end) gaps.push_back({covered, routine_.range.end});
    for (const AddressRange& gap : gaps) sweep(gap);
    for (auto& [address, instruction] : found_) routine_.instructions.push_back(std::move(instruction));
    return std::move(routine_);
  }

 private:
  std::optional<PlacedInstruction> decode_at(LinkAddress address) {
    PlacedInstruction instruction{disassembler_.decode(code_.from(address), raw(address)), address};
    return instruction.mnemonic == image::bad_mnemonic ? std::nullopt : std::optional(std::move(instruction));
  }

  void follow_jumps() {
    for (std::vector<LinkAddress> open{code_.start}; !open.empty();) {
      const LinkAddress address = open.back();
      open.pop_back();
      if (!code_.contains(address) || found_.contains(address)) continue;
      std::optional<PlacedInstruction> instruction = decode_at(address);
      if (!instruction) {
        routine_.reaches_undecoded_bytes = true;
        continue;
      }
      instruction->is_reached = true;
      if (instruction->is_jump() && instruction->target) open.push_back(LinkAddress{*instruction->target});
      if (instruction->goes_on()) open.push_back(instruction->end());
      // `lea` also takes the addresses of labels, but any other instruction that names a place reads it.
      if (instruction->datum && instruction->mnemonic != "lea" && instruction->mnemonic != "adr")
        data_.insert(LinkAddress{*instruction->datum});
      found_.emplace(address, *std::move(instruction));
    }
  }

  // Bytes that do not decode to the very end of the gap are not all code.
  void sweep(AddressRange gap) {
    std::vector<PlacedInstruction> swept;
    const auto datum = data_.lower_bound(gap.start);
    const LinkAddress end = datum == data_.end() ? gap.end : std::min(gap.end, *datum);
    LinkAddress address = gap.start;
    while (address < end) {
      std::optional<PlacedInstruction> instruction = decode_at(address);
      if (!instruction) break;
      address = swept.emplace_back(*std::move(instruction)).end();
    }
    if (address != end) {
      routine_.has_undecoded_bytes = true;
      return;
    }
    for (PlacedInstruction& instruction : swept) found_.emplace(instruction.address, std::move(instruction));
  }

  image::Disassembler& disassembler_;
  image::LinkedBytes code_;
  Routine routine_;
  std::map<LinkAddress, PlacedInstruction> found_;
  std::set<LinkAddress> data_;
};

}  // namespace

bool PlacedInstruction::is_padding() const {
  return mnemonic.find("nop") != std::string::npos || mnemonic == "int3" || mnemonic == "udf";
}

bool PlacedInstruction::goes_on() const {
  constexpr std::string_view traps[] = {"ud2", "hlt", "udf", "brk"};
  return flow != image::Flow::jump && flow != image::Flow::back && !std::ranges::count(traps, mnemonic);
}

const PlacedInstruction* Routine::at(LinkAddress address) const {
  const auto found = std::ranges::lower_bound(instructions, address, {}, &PlacedInstruction::address);
  return found != instructions.end() && found->address == address ? &*found : nullptr;
}

const PlacedInstruction* Routine::around(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(instructions, address, {}, &PlacedInstruction::address);
  return after != instructions.begin() && address < after[-1].end() ? &after[-1] : nullptr;
}

MachineCode::MachineCode(Target& target)
    : target_(target),
      is_go_(file().section(".go.buildinfo") || file().section(".gopclntab")),
      frames_(
          image::make_unwind_table(file(), [&target] { return target.debug() ? &target.debug()->file() : nullptr; })) {}

Result<> MachineCode::check_readable() {
  if (!disassembler_) disassembler_ = SONDE_TRY(image::Disassembler::make(target_.machine()));
  return {};
}

std::optional<AddressRange> MachineCode::bounds_at(LinkAddress address) {
  const TargetSymbol* symbol = target_.function_at(address);
  if (symbol && symbol->size > 0) return AddressRange{symbol->address, symbol->address + symbol->size};
  if (const auto entry = frames_ ? frames_->function_at(address) : std::nullopt)
    return AddressRange{entry->start, entry->start + entry->size};
  if (!symbol) return std::nullopt;
  AddressRange range{symbol->address, symbol->address + file().bytes_from(symbol->address).size()};
  for (const TargetSymbol& other : target_.symbols()) {
    if (other.address > range.start) range.end = std::min(range.end, other.address);
  }
  for (const image::Section& section : file().sections()) {
    if ((section.flags & SHF_EXECINSTR) && section.contains(range.start))
      range.end = std::min(range.end, section.address + section.size);
  }
  return range;
}

const Routine* MachineCode::routine_at(LinkAddress address) {
  const auto range = check_readable() ? bounds_at(address) : std::nullopt;
  if (!range || !range->contains(address) ||
      range->end - range->start > std::min<uint64_t>(largest_routine, file().bytes_from(range->start).size()))
    return nullptr;
  const auto [known, is_new] = routines_.try_emplace(range->start);
  if (is_new) known->second = decode(*range);
  return &known->second;
}

Routine MachineCode::decode(AddressRange range) {
  Routine routine =
      RoutineDecoder(*disassembler_, {range.start, file().bytes_from(range.start).first(range.end - range.start)})
          .run();
  const TargetSymbol* symbol = target_.function_at(range.start);
  const bool has_handlers = is_go_ || file().section(".gcc_except_table");
  routine.has_hidden_entries =
      has_frame(range.start) || (symbol && symbol->name.find(".cold") != std::string_view::npos) ||
      std::ranges::any_of(routine.instructions, [&](const PlacedInstruction& each) {
        return each.is_reached &&
               ((each.is_indirect_jump() && !each.datum) || (has_handlers && each.flow == image::Flow::call));
      });
  return routine;
}

const image::FrameRule* MachineCode::described_rule(LinkAddress address) const {
  using Kind = image::FrameRule::Kind;
  if (!frames_ || frames_->is_linkage_stub(address)) return nullptr;
  const image::FrameRule& rule = frames_->rule_at(address, false);
  return rule.kind == Kind::simple || rule.kind == Kind::general ? &rule : nullptr;
}

std::optional<uint64_t> MachineCode::frame_size(LinkAddress address) const {
  const image::FrameRule* rule = described_rule(address);
  if (!rule || !rule->cfa_expression.empty()) return std::nullopt;
  const image::FrameRule entry = image::function_entry_rule(frames_->cpu());
  return rule->cfa_register == entry.cfa_register ? std::optional(rule->cfa_offset - entry.cfa_offset) : std::nullopt;
}

bool MachineCode::has_frame(LinkAddress address) const {
  return described_rule(address) && frame_size(address) != uint64_t{0};
}

std::optional<std::string_view> MachineCode::import_of(const PlacedInstruction& branch) {
  if (!branch.target) {
    if (!branch.datum) return std::nullopt;
    if (!slots_) slots_.emplace(file());
    return slots_->find({LinkAddress{*branch.datum}, 1}).value_or(image::Referent()).name;
  }
  const LinkAddress address{*branch.target};
  for (const image::Section& section : file().sections()) {
    if (!section.contains(address) || !image::is_plt(section)) continue;
    const auto [known, is_new] = stubs_.try_emplace(&section);
    if (is_new) known->second = image::find_plt_stubs(file(), section);
    const auto after =
        std::ranges::upper_bound(known->second, address, {}, [](const auto& stub) { return stub.code.start; });
    return after == known->second.begin() ? std::string_view() : after[-1].target;
  }
  return std::nullopt;
}

}  // namespace sonde::probe
