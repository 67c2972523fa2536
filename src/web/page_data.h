// A profile as the page takes it. model/packed.js describes the members that these add to an open JSON object.
#pragma once
#include "base/json_writer.h"
#include "profile/stacks/count_rows.h"
#include "profile/stacks/stack_measure.h"
#include "profile/stacks/stack_views.h"

namespace sonde::web {

// With more, a page that stands alone has slices of time instead.
constexpr size_t most_samples_in_page = 300'000;

// How the page is set when it opens.
struct PageStart {
  size_t measure = 0;
  profile::StackRoots roots = profile::StackRoots::command;
  bool hides_idle = false;
  double idle_share = profile::usual_idle_share;
};

// All but the times of the samples.
void add_profile(JsonWriter& json, const profile::StackProfile& profile, const profile::CountRows& rows,
                 std::span<const profile::StackMeasure> measures, const PageStart& start);
// Those of each sample if the profile has them, and else its slices.
void add_times(JsonWriter& json, const profile::StackProfile& profile, const profile::CountRows& rows);

void add_errors(JsonWriter& json, std::span<const Error> errors);  // As an array.

}  // namespace sonde::web
