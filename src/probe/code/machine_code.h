// The instructions of a program's functions. A uprobe overwrites the byte that it is put on, so it may go only where
// an instruction is known to start.
#pragma once
#include "image/disassembler.h"
#include "image/elf/elf_referents.h"
#include "image/elf/plt_stubs.h"
#include "image/unwind/unwind_table.h"
#include "probe/target.h"

namespace sonde::probe {

struct PlacedInstruction : image::Instruction {
  LinkAddress address{};
  bool is_reached = false;  // From the routine's start, by direct jumps alone.

  LinkAddress end() const { return address + size; }
  bool is_jump() const { return flow == image::Flow::jump || flow == image::Flow::conditional_jump; }
  bool is_indirect_jump() const { return is_jump() && !target; }
  bool is_padding() const;
  bool goes_on() const;  // To the next instruction, at least sometimes.
};

// One stretch of code: a function, or a part of one that the compiler set aside.
struct Routine {
  AddressRange range;
  std::vector<PlacedInstruction> instructions;  // By address.
  // Jump tables and exceptions lead to code that no jump names. Without them, what is not reached may be data.
  bool has_hidden_entries = false;
  bool has_undecoded_bytes = false;
  bool reaches_undecoded_bytes = false;

  bool is_code(const PlacedInstruction& instruction) const { return instruction.is_reached || has_hidden_entries; }
  const PlacedInstruction* at(LinkAddress address) const;  // Null if none starts there.
  const PlacedInstruction* around(LinkAddress address) const;
};

class MachineCode {
 public:
  // The target must be a program, and outlive this object.
  explicit MachineCode(Target& target);

  Target& target() const { return target_; }
  const image::ElfFile& file() const { return *target_.code(); }
  Result<> check_readable();  // Fails for a CPU that is not known, and without LLVM.
  bool is_arm64() const { return target_.machine() == EM_AARCH64; }
  bool is_go() const { return is_go_; }

  // Null if neither a symbol nor an unwind entry says where the code around the address starts.
  const Routine* routine_at(LinkAddress address);
  // The bytes on the stack beyond those of a function's entry. Empty if unknown, or not counted from the stack pointer.
  std::optional<uint64_t> frame_size(LinkAddress address) const;
  bool has_frame(LinkAddress address) const;  // False if that is not known.
  // The function that a call or jump reaches through the PLT or the GOT. Its name is empty if that is not known.
  std::optional<std::string_view> import_of(const PlacedInstruction& branch);

 private:
  std::optional<AddressRange> bounds_at(LinkAddress address);
  const image::FrameRule* described_rule(LinkAddress address) const;
  Routine decode(AddressRange range);

  Target& target_;
  bool is_go_;
  std::unique_ptr<image::Disassembler> disassembler_;  // Null until it is needed.
  std::unique_ptr<image::UnwindTable> frames_;
  std::map<LinkAddress, Routine> routines_;
  std::map<const image::Section*, std::vector<image::PltStub>> stubs_;
  std::optional<image::RelocatedPlaces> slots_;
};

}  // namespace sonde::probe
