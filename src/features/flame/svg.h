// A flame graph as a still picture, without a script. One with a baseline is coloured by what changed.
#pragma once
#include "base/output.h"
#include "profile/stacks/stack_measure.h"

namespace sonde::features {

// The profile's threads must be one: see with_roots.
void write_flame_svg(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure);

}  // namespace sonde::features
