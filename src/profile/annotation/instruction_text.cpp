#include "profile/annotation/instruction_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "image/demangle.h"

namespace sonde::profile {
namespace {

std::string with_offset(std::string name, uint64_t offset) {
  if (offset != 0) name += fmt::format("{:+#x}", static_cast<int64_t>(offset));
  return name;
}

std::string joined(const image::Instruction& instruction, std::string_view operands) {
  return operands.empty() ? instruction.mnemonic : fmt::format("{:<6} {}", instruction.mnemonic, operands);
}

// A BPF program is a Dso of its own, and calls other programs and the kernel.
std::optional<resolve::FrameKey> place_in_kernel(RuntimeAddress target, const resolve::Machine& machine) {
  const resolve::Mapping* mapping = machine.kernel().find(target, resolve::end_of_time);
  if (!mapping || !mapping->dso) return std::nullopt;
  return resolve::FrameKey{mapping->dso, mapping->file_offset(target), perfdata::CpuMode::kernel};
}

}  // namespace

Reference find_reference(const PlacedInstruction& instruction, const resolve::Machine& machine, bool demangle) {
  const resolve::Dso& dso = instruction.dso;
  const std::optional<uint64_t> operand =
      instruction.decoded.target ? instruction.decoded.target : instruction.decoded.datum;
  Reference reference{.address = operand};
  const auto place_of = [&](LinkAddress address) {
    return resolve::FrameKey{&dso, instruction.offset + (address - instruction.address),
                             dso.in_kernel() ? perfdata::CpuMode::kernel : perfdata::CpuMode::user};
  };
  if (operand && dso.kind() == resolve::Dso::Kind::kernel_symbol)
    reference.place = place_in_kernel(RuntimeAddress{*operand}, machine);
  const auto referent = dso.image()->referent({instruction.address, instruction.decoded.size}, operand);
  if (!referent) {
    if (operand && dso.kind() == resolve::Dso::Kind::file) reference.place = place_of(LinkAddress{*operand});
    return reference;
  }
  if (referent->address) reference.place = place_of(*referent->address);
  if (!referent->name.empty()) {
    const std::string name = printable(demangle ? image::demangle(referent->name) : std::string(referent->name));
    reference.name = with_offset(name, referent->offset) + (referent->is_through_slot ? "@got" : "");
  }
  // In a module's file, an operand that the loader fills in is zero.
  if (dso.kind() == resolve::Dso::Kind::kernel_module) {
    const bool is_unfilled = operand == instruction.origin || operand == instruction.origin + instruction.decoded.size;
    if (referent->address) {
      reference.address = instruction.origin + (*referent->address - instruction.address);
    } else if (is_unfilled) {
      reference.address.reset();
    }
  }
  return reference;
}

std::string long_instruction_text(const image::Instruction& instruction, const Reference& reference) {
  std::string place = reference.address ? fmt::format("{:x}", *reference.address) : "";
  if (!reference.name.empty()) place += fmt::format("{}<{}>", place.empty() ? "" : " ", reference.name);
  if (instruction.target) return joined(instruction, instruction.operands + place);
  return joined(instruction, instruction.operands) + (place.empty() ? "" : "        # " + place);
}

std::string short_instruction_text(const image::Instruction& instruction, const Reference& reference) {
  if (reference.name.empty()) return long_instruction_text(instruction, reference);
  if (instruction.target) return joined(instruction, instruction.operands + reference.name);
  std::string operands = instruction.operands;
  const size_t base = operands.find("(%rip)");
  if (base == std::string::npos) return joined(instruction, operands) + "  # " + reference.name;
  const size_t start = operands.find_last_of(",*:", base) + 1;
  return joined(instruction, operands.replace(start, operands.find(')', base) + 1 - start, reference.name));
}

}  // namespace sonde::profile
