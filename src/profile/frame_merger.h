// Replaces each frame with the first one that looks the same: of the same function, with the same inlined calls. The
// memory of a histogram then follows the variety of the program, and not the number of its samples. One for each
// worker.
#pragma once
#include "base/tables/run_interner.h"
#include "profile/query.h"

namespace sonde::profile {

class FrameMerger {
 public:
  FrameMerger(const Query& query, const resolve::FrameTable& frames) : query_(query), frames_(frames) {}

  // Empty if the query's filters leave out the samples in this frame.
  std::optional<resolve::FrameId> merge_sampled(resolve::FrameId frame) {
    const Facts facts = facts_of(frame);
    return facts.may_be_sampled ? std::optional(facts.merged) : std::nullopt;
  }
  // Empty if it lacks the caller that the query wants. Valid until the next call.
  std::optional<std::span<const resolve::FrameId>> merge_stack(std::span<const resolve::FrameId> stack,
                                                               resolve::FrameId sampled);

 private:
  struct Facts {
    resolve::FrameId merged{};
    bool is_known = false;
    bool is_hidden = false;
    bool is_wanted_caller = false;
    bool may_be_sampled = false;
  };

  Facts facts_of(resolve::FrameId frame) {
    const auto index = static_cast<size_t>(frame);
    return index < facts_.size() && facts_[index].is_known ? facts_[index] : learn(frame);
  }
  Facts learn(resolve::FrameId frame);

  const Query& query_;
  const resolve::FrameTable& frames_;
  std::vector<Facts> facts_;  // By frame.
  RunInterner<uint64_t> identities_;
  std::vector<resolve::FrameId> first_frames_;  // By identity.
  std::vector<uint64_t> identity_;
  std::vector<resolve::FrameId> stack_;
};

}  // namespace sonde::profile
