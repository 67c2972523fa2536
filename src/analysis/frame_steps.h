// Translates each distinct frame of the tallies, once, into what a profile shows of it.
#pragma once
#include "analysis/cell_set.h"
#include "analysis/tally.h"

namespace sonde::analysis {

// One line of a stack.
struct Step {
  uint32_t code;   // In FrameSteps::codes.
  uint32_t label;  // In Profile::labels.
};

class FrameSteps {
 public:
  // Fills in the profile's labels, and the cells of the keys that are about code.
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
  Use& of(resolve::FrameId frame) { return uses_[static_cast<size_t>(frame)]; }
  const Use& of(resolve::FrameId frame) const { return uses_[static_cast<size_t>(frame)]; }

  void mark_used(std::span<const Tally> tallies);
  void look_up_frames(resolve::Recording& recording);
  void collect(resolve::FrameId frame);
  void collect(const Place& place, bool is_in_stack);
  void note_branch_outcomes(std::span<const Tally> tallies, std::vector<Cell>& labels) const;

  const Query& query_;
  const resolve::FrameTable& frames_;
  std::vector<const CodeAspect*> aspects_;
  bool needs_function_;
  bool needs_source_ = false;
  std::vector<Use> uses_;  // By frame.
  std::vector<Step> steps_;
  std::vector<CellSet> cell_sets_;
  CellSet labels_;
  RunInterner<uint32_t> provisional_codes_;
  std::vector<uint32_t> scratch_;
};

}  // namespace sonde::analysis
