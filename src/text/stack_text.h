// The text of one stack after another, at the cost of only the frames in which each differs from the last.
#pragma once
#include "profile/stacks/stack_profile.h"

namespace sonde::text {

class StackText {
 public:
  // `describe` gives a frame's text.
  template <typename Describe>
  StackText(const profile::StackProfile& profile, char separator, Describe describe)
      : nodes_(profile.nodes), separator_(separator) {
    frames_.reserve(profile.frames.size());
    for (const profile::StackFrame& frame : profile.frames) frames_.push_back(describe(frame));
  }

  // The nodes must be asked for in order.
  std::string_view of(uint32_t node) {
    while (ends_.size() <= node) {
      const profile::StackProfile::Node& next = nodes_[ends_.size()];
      text_.resize(ends_[next.parent]);
      if (next.parent != 0) text_ += separator_;
      text_ += frames_[next.frame];
      ends_.push_back(text_.size());
    }
    return text_;
  }

 private:
  const std::vector<profile::StackProfile::Node>& nodes_;
  char separator_;
  std::vector<std::string> frames_;
  std::vector<size_t> ends_{0};  // By node.
  std::string text_;
};

}  // namespace sonde::text
