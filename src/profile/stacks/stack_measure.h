// What the width of a frame stands for: an event, several that count the same thing, or wall time.
#pragma once
#include "base/result.h"
#include "profile/stacks/stack_profile.h"

namespace sonde::profile {

struct StackMeasure {
  double of(const StackCount& count) const { return rates[count.event].of(count.samples, count.period); }
  double of(const TimedSample& sample) const { return rates[sample.event].of(1, sample.period); }

  std::string name;
  StackUnit unit = StackUnit::count;
  std::vector<StackRate> rates;  // By event.
};

// The views of the heap, wall time if there is waiting, and then each event that has samples. The kinds of CPU of a
// hybrid machine share one.
std::vector<StackMeasure> list_measures(std::span<const StackEvent> events);

// Before a comparison: where one has only user code or only the kernel, the other loses the rest, and is renamed so.
void keep_what_both_measured(StackProfile& before, StackProfile& after);

// In a comparison those are only the measures that both sides have, unless there is none.
bool has_common_measure(std::span<const StackEvent> events);

// The index of the one with this name, in which modifiers, PMU and letter case may be left out. For no name, 0.
Result<size_t> find_measure(std::span<const StackMeasure> measures, std::string_view name);

// Whether numbers of samples would show the same shares as the measure does.
bool samples_weigh_alike(const StackMeasure& measure, std::span<const StackEvent> events);
StackMeasure in_samples(StackMeasure measure);

}  // namespace sonde::profile
