#include "features/view/viewed_profile.h"

#include <numeric>

namespace sonde::features {
namespace {

// A comparison has one thread for each name, in the order of the names.
std::vector<uint32_t> compared_threads(const profile::StackProfile& side, const profile::BinaryMatches& new_names,
                                       const profile::StackProfile& both) {
  std::vector<uint32_t> threads;
  threads.reserve(side.threads.size());
  for (const profile::StackThread& thread : side.threads) {
    const auto renamed = new_names.find(std::string(thread.name));
    const std::string_view name = renamed == new_names.end() ? thread.name : renamed->second;
    const auto found = std::ranges::lower_bound(both.threads, name, {}, &profile::StackThread::name);
    threads.push_back(found == both.threads.end() ? 0 : found - both.threads.begin());
  }
  return threads;
}

}  // namespace

Result<std::shared_ptr<ViewedProfile>> ViewedProfile::make(const command::StackSource& source,
                                                           command::ReadStacks stacks,
                                                           std::optional<command::ReadStacks> baseline, Notes& notes) {
  auto self = std::make_shared<ViewedProfile>();
  self->sides_.push_back({std::move(stacks)});
  if (baseline) {
    self->sides_.push_back({*std::move(baseline)});
    SONDE_TRY(self->compare(source, notes));
  } else {
    Side& side = self->sides_.front();
    profile::FunctionStacks functions = profile::without_addresses(side.stacks.profile);
    self->shown_ = std::move(functions.profile);
    self->shown_nodes_ = std::move(functions.nodes);
    side.threads.resize(self->shown_.threads.size());
    std::iota(side.threads.begin(), side.threads.end(), 0);
  }
  self->rows_.emplace(self->shown_);
  self->measures_ = profile::list_measures(self->shown_.events);
  return self;
}

Result<> ViewedProfile::compare(const command::StackSource& source, Notes& notes) {
  profile::StackProfile &after = sides_[0].stacks.profile, &before = sides_[1].stacks.profile;
  source.stacks().hide_idle_threads(before, notes);
  source.stacks().hide_idle_threads(after, notes);
  profile::keep_what_both_measured(before, after);
  shown_ =
      SONDE_TRY(source.compare(profile::without_addresses(before).profile, profile::without_addresses(after).profile));
  sides_[0].threads = compared_threads(after, {}, shown_);
  sides_[1].threads = compared_threads(before, profile::match_commands(before, after), shown_);
  sides_[1].binaries = profile::match_binaries(before, after);
  sides_[1].first_event = after.events.size();
  // Beside folded stacks, a recording is folded as well.
  if (!sides_[0].stacks.recording || !sides_[1].stacks.recording)
    sides_[0].stacks.recording = sides_[1].stacks.recording = nullptr;
  return {};
}

const SampleTimeline* ViewedProfile::timeline() {
  const profile::StackProfile& own = sides_.front().stacks.profile;
  if (shown_.timeline.slices == 0 || own.samples.empty()) return nullptr;
  if (!timeline_) timeline_.emplace(own, shown_nodes_, *rows_);
  return &*timeline_;
}

std::vector<double> ViewedProfile::amounts(const Side& side, const profile::StackMeasure& measure,
                                           std::optional<ViewedSpan> span, const std::vector<bool>& threads) {
  const profile::StackProfile& own = side.stacks.profile;
  const std::span rates = std::span(measure.rates).subspan(side.first_event);
  std::vector<double> amounts(own.nodes.size());
  if (!span || !timeline()) {
    for (const profile::StackCount& count : own.counts) {
      if (threads[side.threads[count.thread]])
        amounts[count.node] += rates[count.event].of(count.samples, count.period);
    }
    return amounts;
  }
  const auto add = [&](const profile::TimedSample& sample, uint32_t, uint64_t period) {
    amounts[sample.node] += rates[sample.event].of(1, period);
  };
  for (uint32_t thread = 0; thread < threads.size(); ++thread) {
    if (threads[thread]) timeline_->for_each_in(*span, thread, add);
  }
  return amounts;
}

}  // namespace sonde::features
