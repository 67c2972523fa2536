// Instructions as text, with names for what they call, jump to and load. For one thread at a time.
#pragma once
#include <optional>

#include "image/disassembler.h"
#include "resolve/frame.h"
#include "resolve/machine.h"

namespace sonde::profile {

// What an instruction refers to.
struct Reference {
  std::string name;                 // Printable: "main+0x16" or "puts@got". Empty if it has none.
  std::optional<uint64_t> address;  // To show. Empty where the loader has yet to fill it in.
  std::optional<resolve::FrameKey> place;
};

// One instruction of a Dso that has an image.
struct PlacedInstruction {
  const resolve::Dso& dso;
  FileOffset offset;
  LinkAddress address;
  uint64_t origin;  // As Code::origin.
  const image::Instruction& decoded;
};

Reference find_reference(const PlacedInstruction& instruction, const resolve::Machine& machine, bool demangle);

// As objdump has it: "call   1030 <puts@plt>".
std::string long_instruction_text(const image::Instruction& instruction, const Reference& reference);
// As perf's browser has it: "call   puts@plt".
std::string short_instruction_text(const image::Instruction& instruction, const Reference& reference);

}  // namespace sonde::profile
