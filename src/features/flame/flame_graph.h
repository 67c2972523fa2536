// Flame graphs of a StackProfile. One with a baseline is coloured by what changed.
#pragma once
#include "base/output.h"
#include "profile/stacks/stack_measure.h"
#include "profile/stacks/stack_views.h"

namespace sonde::features {

// How the page is set when it opens.
struct FlamePageStart {
  size_t measure = 0;
  profile::StackRoots roots = profile::StackRoots::command;
  bool hides_idle = false;
  double idle_share = profile::usual_idle_share;
};

// One file that needs nothing else: the page of this folder, with the profile inside.
void write_flame_page(Output& out, const profile::StackProfile& profile,
                      std::span<const profile::StackMeasure> measures, const FlamePageStart& start);

// A still picture, without a script, of a profile whose threads are one: see with_roots.
void write_flame_svg(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure);

// For the text of an element or attribute, in HTML or XML. What XML cannot hold becomes U+FFFD.
std::string markup_text(std::string_view text);

}  // namespace sonde::features
