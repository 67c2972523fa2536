#include "profile/stacks/stack_counter.h"

#include <array>

#include "perfdata/wait_sample.h"

namespace sonde::profile {
namespace {

uint64_t word_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

void TimeSlicer::include(uint64_t from, uint64_t to) {
  first = std::min(first, from);
  last = std::max(last, to);
  while (number_of(last) - number_of(first) >= slice_limit) ++shift;
}

StackCounter::StackCounter(const StackQuery& query, const resolve::Recording& recording,
                           std::span<const StackEvent> events)
    : periods(events.size()),
      query_(query),
      recording_(recording),
      events_(events),
      selects_sampled_(query.filter.selects_frames() || !query.symbol_part.empty() || query.hide_unresolved) {}

void StackCounter::add(resolve::Records records, resolve::Worker& worker) {
  worker.lookahead.for_each_group(records, resolve::Lookahead::Reach::whole_stack, [&](resolve::Records group) {
    for (const perfdata::OrderedRecord& record : group) {
      worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
        query_.filter.for_part_in_scope(event, sample, [&](const perfdata::Sample& part) {
          add_sample(event, part, record.order, worker.resolver);
        });
      });
    }
    count_pending();
  });
}

void StackCounter::count_pending() {
  amounts.add_all(pending_);
  pending_.clear();
}

void StackCounter::add_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment,
                              resolve::Resolver& resolver) {
  const resolve::Thread& thread = resolver.enter(sample.pid, sample.tid, moment);
  if (query_.filter.selects_threads() && !query_.filter.accepts(thread)) return;
  if (!list_places(event, sample, resolver)) return;

  const Key key{source_of(event, thread, moment), stacks.intern(std::span(stack_).subspan(1)), stack_.front(),
                StackCount::no_slice};
  periods[event] = {std::min(periods[event].least, sample.period), std::max(periods[event].most, sample.period)};
  const bool has_time = sample.time != 0 && sample.time < perfdata::first_made_up_time;
  const uint64_t from = events_[event].is_waiting ? perfdata::wait_start(sample) : sample.time;
  if (has_time && query_.time == StackQuery::Time::in_slices)
    return count_in_slices(key, from, sample.time, sample.period);

  if (has_time) slicer.include(from, sample.time);
  pending_.emplace_back(key, Amount{1, sample.period});
  if (query_.time == StackQuery::Time::of_each_sample)
    samples[key.source].push_back({has_time ? from : 0, sample.period, key.callers, key.innermost});
}

// False if the sample is not wanted.
bool StackCounter::list_places(uint32_t event, const perfdata::Sample& sample, resolve::Resolver& resolver) {
  if (selects_sampled_ && !facts_of(resolver.sampled_frame(sample)).may_be_sampled) return false;
  bool has_caller = !query_.caller;
  stack_.clear();
  const auto append = [&](resolve::FrameId frame) {
    const FrameFacts facts = facts_of(frame);
    has_caller |= facts.is_wanted_caller;
    if (!facts.is_hidden) stack_.push_back(facts.place);
  };
  const perfdata::Attr& attr = recording_.metadata().events[event].attr;
  for (const resolve::FrameId frame : resolver.stack(sample, attr, query_.max_stack).frames) append(frame);
  if (stack_.empty()) append(resolver.sampled_frame(sample));
  return has_caller;
}

uint32_t StackCounter::source_of(uint32_t event, const resolve::Thread& thread, resolve::Moment moment) {
  const std::string* command_line = recording_.machine().command_line(thread.pid, moment);
  const std::array<uint64_t, 4> words = {
      uint64_t{static_cast<uint32_t>(thread.pid)} << 32 | static_cast<uint32_t>(thread.tid), word_of(thread.name),
      word_of(command_line), event};
  const uint32_t source = source_ids_.intern(words);
  if (source == sources.size()) {
    sources.push_back({thread.pid, thread.tid, thread.name, command_line, event});
    samples.emplace_back();
  }
  return source;
}

// A wait is shared among the slices that it spans.
void StackCounter::count_in_slices(Key key, uint64_t from, uint64_t to, uint64_t period) {
  if (from < slicer.first || to > slicer.last) {
    const TimeSlicer before = slicer;
    slicer.include(from, to);
    if (slicer.shift != before.shift) widen_slices(before);
  }
  for (uint64_t number = slicer.number_of(from); number < slicer.number_of(to); ++number) {
    const uint64_t end = (number + 1) << slicer.shift;
    key.slice = TimeSlicer::mark_of(number);
    pending_.emplace_back(key, Amount{0, end - from});
    period -= end - from;
    from = end;
  }
  key.slice = TimeSlicer::mark_of(slicer.number_of(to));
  pending_.emplace_back(key, Amount{1, period});
}

void StackCounter::widen_slices(const TimeSlicer& narrower) {
  count_pending();
  const DenseMap<Key, Amount> old = std::exchange(amounts, {});
  for (auto [key, amount] : old.entries()) {
    if (key.slice != StackCount::no_slice)
      key.slice = TimeSlicer::mark_of(narrower.number_of_mark(key.slice) >> (slicer.shift - narrower.shift));
    amounts[key] += amount;
  }
}

StackCounter::FrameFacts StackCounter::learn(resolve::FrameId frame) {
  const resolve::FrameTable& frames = recording_.frames();
  const resolve::FrameKey& key = frames[frame];
  const resolve::Function* function = frames.function(frame);
  const bool is_named = function && function->has_name();

  look_ = {word_of(key.dso) | (key.mode == perfdata::CpuMode::kernel), word_of(function)};
  if (query_.addresses && key.dso) {
    look_.push_back(static_cast<uint64_t>(frame));
    frames.sites(frame);  // The slow part of naming it, which here is done on all workers.
  } else if (query_.inlines) {
    for (const resolve::Site& site : frames.sites(frame)) look_.push_back(word_of(site.function));
  }
  FrameFacts facts{.place = place_ids_.intern(look_), .is_known = true};
  if (facts.place == places.size()) places.push_back(frame);

  facts.is_hidden = query_.hide_unresolved && !is_named;
  facts.is_wanted_caller = query_.caller && is_named && query_.caller(function->name());
  facts.may_be_sampled =
      selects_sampled_ && !facts.is_hidden && query_.filter.accepts(frame, frames) &&
      (query_.symbol_part.empty() || (is_named && function->name().find(query_.symbol_part) != std::string::npos));
  const auto index = static_cast<size_t>(frame);
  if (index >= facts_.size()) facts_.resize(2 * index + 1);
  return facts_[index] = facts;
}

}  // namespace sonde::profile
