// From a recording to its StackProfile.
#pragma once
#include "analysis/profile.h"
#include "analysis/stack_counter.h"

namespace sonde::analysis {

struct CollectedStacks {
  StackProfile profile;
  std::vector<NamelessDso> nameless;  // The largest share first.
};

// Uses up the recording's one pass. `progress` is that of resolve::Pass.
Result<CollectedStacks> collect_stacks(resolve::Recording& recording, const StackQuery& query,
                                       std::function<void(uint64_t done, uint64_t total)> progress = {});

}  // namespace sonde::analysis
