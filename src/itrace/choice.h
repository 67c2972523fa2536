// What --itrace asks to be made of a hardware trace.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace sonde::itrace {

struct Choice {
  static Result<Choice> parse(std::string_view text);  // Errors are those for an option's handler.

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  std::string letters;        // The kinds of events, as the option spells them.
  uint64_t period = 100'000;  // Between samples of instructions.
  bool is_period_time = true;
  size_t stack_depth = 0;
  size_t last_branches = 0;
  uint64_t skipped = 0;  // Of the first samples.
};

}  // namespace sonde::itrace
