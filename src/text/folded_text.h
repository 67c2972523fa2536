// Folded stacks, as `flame` and `export` write them.
#pragma once
#include "base/output.h"
#include "profile/stacks/stack_measure.h"

namespace sonde::text {

// For a profile whose threads are one: see with_roots. A comparison gets two counts on each line, the baseline's first.
void write_folded(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure,
                  bool marks_kinds);

}  // namespace sonde::text
