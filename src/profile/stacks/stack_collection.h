// From a recording to its StackProfile.
#pragma once
#include "profile/stacks/stack_counter.h"
#include "profile/tables/tables.h"

namespace sonde::profile {

struct CollectedStacks {
  StackProfile profile;
  std::vector<MissingSymbols> missing_symbols;  // The largest share first.
};

// Uses up the recording's one pass. `progress` is that of resolve::Pass.
Result<CollectedStacks> collect_stacks(resolve::Recording& recording, const StackQuery& query,
                                       std::function<void(uint64_t done, uint64_t total)> progress = {});

}  // namespace sonde::profile
