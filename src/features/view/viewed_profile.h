// What `view` has read: one recording or two, down to their instructions, and the tree of functions that the page gets.
#pragma once
#include "command/viewing/stack_source.h"
#include "features/view/sample_timeline.h"
#include "profile/matching.h"

namespace sonde::features {

class ViewedProfile {
 public:
  struct Side {
    command::ReadStacks stacks;
    size_t first_event = 0;           // Among the page's events.
    std::vector<uint32_t> threads;    // What each is in the page.
    profile::BinaryMatches binaries;  // Those that have another name in the page.
  };

  static Result<std::shared_ptr<ViewedProfile>> make(const command::StackSource& source, command::ReadStacks stacks,
                                                     std::optional<command::ReadStacks> baseline, Notes& notes);

  const profile::StackProfile& shown() const { return shown_; }
  const profile::CountRows& rows() const { return *rows_; }
  std::span<const profile::StackMeasure> measures() const { return measures_; }
  std::span<const Side> sides() const { return sides_; }  // The baseline is the second.
  // Null in a comparison, and where samples have no time.
  const SampleTimeline* timeline();

  // By the side's nodes: the amount of the samples in the span, and of the page's threads that are chosen.
  std::vector<double> amounts(const Side& side, const profile::StackMeasure& measure, std::optional<ViewedSpan> span,
                              const std::vector<bool>& threads);

 private:
  Result<> compare(const command::StackSource& source, Notes& notes);

  std::vector<Side> sides_;
  profile::StackProfile shown_;
  std::vector<uint32_t> shown_nodes_;  // By the nodes of the only side.
  std::optional<profile::CountRows> rows_;
  std::vector<profile::StackMeasure> measures_;
  std::optional<SampleTimeline> timeline_;
};

}  // namespace sonde::features
