// From LLVM's text to that of objdump, which is what people know from perf and gdb.
#pragma once
#include <string_view>

#include "image/disassembler.h"

namespace sonde::image {

inline constexpr std::string_view bad_mnemonic = "(bad)";

// `words` has a space before and after each.
bool is_among(std::string_view word, std::string_view words);
inline std::string_view last_word(std::string_view text) { return text.substr(text.rfind(' ') + 1); }

// Sets the mnemonic and the operands.
void set_text(Instruction& instruction, std::string_view printed);

// True if objdump takes the instruction and the one at the start of `following` as one.
bool is_lone_x86_prefix(const Instruction& instruction, ByteSpan following);

void respell_x86(Instruction& instruction, ByteSpan bytes, Syntax syntax);

}  // namespace sonde::image
