#include "image/unwind/script_merger.h"

namespace sonde::image {

// Which of the evaluators runs the innermost group. The counts differ while an evaluator has yet to link its frame, or
// has unlinked it, and in a greenlet, whose stack goes on with evaluators that are not its own.
ptrdiff_t ScriptMerger::first_evaluator(std::span<const StackFrame> native, bool are_both_whole) const {
  for (size_t group = 0; group < groups_.size(); ++group) {
    const uint64_t anchor = groups_[group].anchor;
    if (anchor == 0) continue;
    const auto holder = std::ranges::find_if(evaluators_, [&](size_t at) {
      return native[at].sp <= anchor && at + 1 < native.size() && anchor < native[at + 1].sp;
    });
    if (holder != evaluators_.end()) return holder - evaluators_.begin() - static_cast<ptrdiff_t>(group);
  }
  return are_both_whole ? std::min<ptrdiff_t>(std::ssize(evaluators_) - std::ssize(groups_), 1) : 0;
}

std::span<const StackFrame> ScriptMerger::merge(std::span<const StackFrame> native, bool is_whole,
                                                const ScriptStack& script) {
  evaluators_.clear();
  for (size_t at = 0; at < native.size(); ++at) {
    const uint64_t pc = raw(native[at].address) - uint64_t{native[at].is_caller};
    if (std::ranges::any_of(script.evaluator, [pc](const auto& part) { return pc - part.start < part.size; }))
      evaluators_.push_back(at);
  }
  groups_.assign(1, {});
  for (size_t at = 0; at < script.frames.size(); ++at) {
    const ScriptFrame& frame = script.frames[at];
    groups_.back() = {at + 1, std::max(groups_.back().anchor, frame.stack_anchor)};
    if (frame.ends_group && at + 1 < script.frames.size()) groups_.emplace_back();
  }

  merged_.clear();
  size_t next_native = 0, next_script = 0;
  ptrdiff_t evaluator = first_evaluator(native, is_whole && !script.is_cut);
  for (const Group& group : groups_) {
    // A group whose evaluator was not found joins its neighbour, or follows all that is known of the native stack.
    const size_t index = std::max<ptrdiff_t>(evaluator++, 0);
    const size_t place = index < evaluators_.size() ? evaluators_[index]
                         : !is_whole                ? native.size()
                         : evaluators_.empty()      ? std::min<size_t>(1, native.size())
                                                    : evaluators_.back();
    for (; next_native < place; ++next_native) merged_.push_back(native[next_native]);
    for (; next_script < group.end; ++next_script)
      merged_.push_back({script.frames[next_script].address, !merged_.empty()});
  }
  if (!script.is_cut) merged_.insert(merged_.end(), native.begin() + next_native, native.end());
  return merged_;
}

}  // namespace sonde::image
