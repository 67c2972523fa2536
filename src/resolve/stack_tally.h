// How many user stacks were followed to their thread's entry point, and why the others were not.
#pragma once
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "resolve/dso.h"

namespace sonde::resolve {

struct StackTally {
  uint64_t whole = 0;
  uint64_t deeper_than_copy = 0;
  uint64_t without_rule = 0;
  uint64_t not_unwound = 0;  // To keep up with the samples.
  uint64_t cut_for_skid = 0;  // Of precise events, whose copy is of a later moment than their address.
  uint32_t copy_size = 0;    // Of those that were deeper.
  // The code in which stacks ended for want of a rule. Null stands for an address in no mapping.
  absl::flat_hash_map<const Dso*, uint64_t> dead_ends;

  uint64_t truncated() const { return deeper_than_copy + without_rule + not_unwound + cut_for_skid; }
  uint64_t total() const { return whole + truncated(); }
  void add(const StackTally& other);
};

// One line on the share of unfinished stacks, with their main cause and its remedy. Nothing if there were none.
std::optional<std::string> describe_truncation(const StackTally& tally, std::string_view fate = "end in [truncated]");

}  // namespace sonde::resolve
