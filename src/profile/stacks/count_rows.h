// A profile's counts, with the slices of time added up: one row for each node, thread and event.
#pragma once
#include "profile/stacks/stack_profile.h"

namespace sonde::profile {

class CountRows {
 public:
  explicit CountRows(const StackProfile& profile);

  std::span<const StackCount> all() const { return rows_; }  // In the order of the counts.
  // There must be one.
  uint32_t find(uint32_t node, uint32_t thread, uint32_t event) const;

 private:
  std::vector<StackCount> rows_;
  std::vector<uint32_t> starts_;  // Of each node's rows, and then their end.
};

}  // namespace sonde::profile
