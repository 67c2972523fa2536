// What each line and instruction of one function costs, in a profile with addresses.
#pragma once
#include <map>

#include "profile/stacks/stack_profile.h"

namespace sonde::features {

// A stack counts once in a total, however often it passes through the place.
struct CodeCost {
  double self = 0;  // With the code that is inlined there.
  double total = 0;
  uint32_t counted_until = 0;  // The node.
};

struct LineCost : CodeCost {
  using Callee = std::tuple<std::string_view, std::string_view, bool>;  // Its name and binary, and if it is inlined.
  std::map<Callee, CodeCost> calls;
};

// One body of machine code that holds the function: its own, a clone, or one that it is inlined into.
struct CopyCost : CodeCost {
  std::map<uint64_t, CodeCost> instructions;  // By StackFrame::address.
};

struct FunctionCosts {
  std::map<std::string_view, std::map<uint32_t, LineCost>> files;  // And then by line.
  std::map<uint32_t, CopyCost> copies;
};

constexpr uint32_t other_function = UINT32_MAX;

// `amounts` has that of each node's own samples. `copies` has, for each of the function's frames, any number that tells
// its copies apart, and other_function for the rest.
FunctionCosts add_up_function(const profile::StackProfile& profile, std::vector<double> amounts,
                              std::span<const uint32_t> copies);

}  // namespace sonde::features
