// The names that a tracepoint's print format gives to the values of its fields.
#pragma once
#include "tracepoints/formats.h"

namespace sonde::tracepoints {

struct ValueNames {
  std::string field;
  bool are_flags = false;  // Each name stands for bits, and not for a whole value.
  std::string separator;   // Between flags.
  std::vector<std::pair<uint64_t, std::string>> names;
};

// One for each __print_flags and __print_symbolic. `machine` is Formats::machine().
std::vector<ValueNames> find_value_names(const Tracepoint& tracepoint, const perfdata::TracingData& machine);

}  // namespace sonde::tracepoints
