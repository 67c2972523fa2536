#include "profile/frame_merger.h"

namespace sonde::profile {

std::optional<std::span<const resolve::FrameId>> FrameMerger::merge_stack(std::span<const resolve::FrameId> stack,
                                                                          resolve::FrameId sampled) {
  bool has_caller = !query_.caller || facts_of(sampled).is_wanted_caller;
  stack_.clear();
  for (const resolve::FrameId frame : stack) {
    const Facts facts = facts_of(frame);
    has_caller |= facts.is_wanted_caller;
    if (!facts.is_hidden) stack_.push_back(facts.merged);
  }
  if (!has_caller) return std::nullopt;
  return stack_;
}

FrameMerger::Facts FrameMerger::learn(resolve::FrameId frame) {
  const auto word_of = [](const void* pointer) -> uint64_t { return reinterpret_cast<uintptr_t>(pointer); };
  const resolve::FrameKey& key = frames_[frame];
  const resolve::Function* function = frames_.function(frame);
  const bool is_named = function && function->has_name();

  identity_ = {word_of(key.dso) | (key.mode == perfdata::CpuMode::kernel), word_of(function)};
  if (query_.keeps_addresses && key.dso) {
    identity_.push_back(static_cast<uint64_t>(frame));
    frames_.sites(frame);  // The slow part of naming it, which here is done on all workers.
  } else if (query_.inlines) {
    for (const resolve::Site& site : frames_.sites(frame)) identity_.push_back(word_of(site.function));
  }
  const uint32_t identity = identities_.intern(identity_);
  if (identity == first_frames_.size()) first_frames_.push_back(frame);

  const auto index = static_cast<size_t>(frame);
  if (index >= facts_.size()) facts_.resize(2 * index + 1);
  return facts_[index] = {
             .merged = first_frames_[identity],
             .is_known = true,
             .is_hidden = query_.hide_unresolved && !is_named,
             .is_wanted_caller = query_.caller && is_named && query_.caller(function->name()),
             .may_be_sampled = (!query_.filter.selects_frames() || query_.filter.accepts(frame, frames_)) &&
                               (query_.symbol_part.empty() ||
                                (is_named && function->name().find(query_.symbol_part) != std::string::npos))};
}

}  // namespace sonde::profile
