// The DWARF expressions that unwind rules use: in PLT stubs, signal frames and functions that realign their stack.
#pragma once
#include "image/unwind/registers.h"
#include "image/unwind/stack_copy.h"

namespace sonde::image {

// `first` is on the expression's stack when it starts. Empty if the expression is malformed or runs too long, or needs
// a register or memory that the sample lacks.
std::optional<uint64_t> evaluate_frame_expression(std::string_view expression, const RegisterFile& registers,
                                                  StackCopy stack, std::optional<uint64_t> first = std::nullopt);

}  // namespace sonde::image
