// From a recording to its StackProfile, by way of histograms.
#pragma once
#include "profile/missing_symbols.h"
#include "profile/stacks/stack_profile.h"

namespace sonde::profile {

struct StackDetails {
  bool marks_waiting = false;  // Stacks that wait end in waiting_frame.
  bool command_lines = false;
  bool lists_places = false;  // See CollectedStacks::places.
};

struct CollectedStacks {
  StackProfile profile;
  std::vector<MissingSymbols> missing_symbols;               // The largest share first.
  absl::flat_hash_map<StackFrame, resolve::FrameId> places;  // Where each frame is in the recording, if asked for.
};

// Uses up the recording's one pass, and supplies the query's keys. `pass` is as for count_samples.
Result<CollectedStacks> collect_stacks(resolve::Recording& recording, Query query, StackDetails details,
                                       resolve::Pass pass = {});

}  // namespace sonde::profile
