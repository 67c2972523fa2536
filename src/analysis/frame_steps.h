// Translates each distinct frame of the tallies, once, into what a profile shows of it.
#pragma once
#include "analysis/cell_set.h"
#include "analysis/tally.h"

namespace sonde::analysis {

class FrameSteps {
 public:
  // Fills in the profile's labels, its nameless files, and the cells of the keys that are about code.
  FrameSteps(std::span<const Tally> tallies, const Query& query, resolve::Recording& recording, Profile& profile);

  // For a frame that was sampled.
  uint32_t code_of(resolve::FrameId frame) const { return steps_[of(frame).first].code; }
  // For a frame of a stack: the innermost inlined function first.
  std::span<const Step> steps_of(resolve::FrameId frame) const {
    return std::span(steps_).subspan(of(frame).first + of(frame).is_sampled, of(frame).count);
  }

  RunInterner<uint32_t> codes;  // The cells of the keys that are about code.

 private:
  struct Use {
    uint32_t first = 0;  // In steps_: the one for being sampled, and then `count` for being in a stack.
    uint32_t count : 30 = 0;
    uint32_t is_sampled : 1 = 0;
    uint32_t is_in_stack : 1 = 0;
  };
  // The steps' cells, while their numbers are provisional.
  struct Collection {
    std::vector<CellSet> sets;      // For each aspect, and then for the labels.
    std::vector<uint32_t> numbers;  // By step, then aspect.
  };

  Use& of(resolve::FrameId frame) { return uses_[static_cast<size_t>(frame)]; }
  const Use& of(resolve::FrameId frame) const { return uses_[static_cast<size_t>(frame)]; }

  std::vector<resolve::FrameId> list_used(std::span<const Tally> tallies);
  void look_up(std::span<const resolve::FrameId> used, WorkerPool& pool) const;
  void collect(resolve::FrameId frame, Collection& collection);
  void settle(Collection& collection, Profile& profile, WorkerPool& pool);
  void note_branch_outcomes(std::span<const Tally> tallies, std::vector<Cell>& labels) const;

  const Query& query_;
  const resolve::FrameTable& frames_;
  std::vector<size_t> keys_;  // Those that are about code.
  std::vector<const CodeAspect*> aspects_;
  bool needs_function_;
  bool needs_source_ = false;
  bool stacks_need_source_ = false;
  std::vector<Use> uses_;  // By frame.
  std::vector<Step> steps_;
};

}  // namespace sonde::analysis
