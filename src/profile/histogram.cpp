#include "profile/histogram.h"

#include <fmt/format.h>

#include "perfdata/wait_sample.h"
#include "resolve/evaluator_folding.h"

namespace sonde::profile {

void TimeSlicer::include(uint64_t from, uint64_t to) {
  first = std::min(first, from);
  last = std::max(last, to);
  while (slice_at(last) - slice_at(first) >= max_slices) ++shift;
}

Histogram::Histogram(const Query& query, const resolve::Recording& recording)
    : events(recording.metadata().events.size()),
      has_each_time(query.time == Query::Time::of_each_sample || query.most_timed_samples > 0),
      query_(query),
      recording_(recording),
      heap_events_(perfdata::HeapEvents::of(recording.metadata().events)),
      keeps_stacks_(query.keeps_stacks()),
      reads_stacks_(query.reads_stacks()),
      has_latency_(query.layout.has_latency()) {
  if (const auto wall = WallTime::of(recording.metadata().events)) wait_event_ = wall->wait_event();
  if (query.merges_frames) merger_.emplace(query, recording.frames());
  for (const SortKey& key : query.layout.keys) {
    if (!key.code) sample_keys_.push_back(&key);
    if (key.next_change) cut_event_ = wait_event_;
  }
  context_.resize(1 + sample_keys_.size() + query.idle_share.has_value() + (query.time == Query::Time::in_slices));
}

void Histogram::add(resolve::Records records, resolve::Worker& worker) {
  using Reach = resolve::Lookahead::Reach;
  const auto add_each = [&](auto add_one) {
    resolve::for_each_sample_view(records, worker, query_.filter,
                                  reads_stacks_ ? Reach::whole_stack : Reach::sampled_frame, add_one,
                                  [this] { count_pending(); });
  };
  if (counts_plainly()) return add_each([this](resolve::SampleView& view) { add_plain_sample(view); });
  add_each([this](resolve::SampleView& view) { view.event == cut_event_ ? add_in_parts(view) : add_sample(view); });
}

void Histogram::count_pending() {
  const std::span<const uint32_t> ids = stacks.intern_all(pending_stacks_);
  for (auto& [key, weight] : pending_) {
    if (key.callers != no_stack) key.callers = ids[key.callers];
  }
  weights.add_all(pending_);
  for (const auto& [time, period, index] : pending_times_)
    timed_entries.push_back({time, period, pending_[index].first});
  if (query_.time == Query::Time::in_slices && timed_entries.size() > query_.most_timed_samples) {
    has_each_time = false;
    timed_entries = {};
  }
  pending_.truncate(0);
  pending_stacks_.clear();
  pending_times_.clear();
}

bool Histogram::is_resolved(resolve::FrameId frame) const {
  const resolve::Function* function = recording_.frames().function(frame);
  return function && function->has_name();
}

[[gnu::always_inline]] inline void Histogram::count(const resolve::SampleView& view, EntryKey key, uint64_t period,
                                                    bool is_wanted) {
  Weight weight{period, 1};
  if (heap_events_ && heap_events_->has(view.event)) [[unlikely]]
    weight.samples = perfdata::allocations_of(view.sample);
  if (has_latency_) weight.latency = period / recording_.machine().parallelism_at(view.worker.resolver.moment());
  const uint32_t event = table_event(view.event);
  if (is_wanted) {
    set_context(0, event);
    if (query_.idle_share) [[unlikely]]
      set_context(1 + sample_keys_.size(), static_cast<uint32_t>(view.sample.tid));
    for (size_t i = 0; i < sample_keys_.size(); ++i) {
      const uint64_t value = sample_keys_[i]->value(view);
      set_context(i + 1, value);
      is_wanted &= value != 0 || !sample_keys_[i]->drops_zero;
    }
    if (query_.time != Query::Time::ignored && is_wanted) return count_in_time(view, key, weight);
    key.context = context_id();
  }
  if (is_wanted) {
    pending_.push_back({key, weight});
  } else {
    events[event].filtered_out += weight;
  }
}

[[gnu::always_inline]] inline Histogram::EntryKey Histogram::key_of(resolve::FrameId sampled,
                                                                    std::span<const resolve::FrameId> stack) {
  if (!keeps_stacks_ || stack.empty()) return {.sampled = sampled, .callers = no_stack};
  return {.sampled = sampled, .innermost = stack.front(), .callers = pending_stacks_.add(stack.subspan(1))};
}

// Whether every sample counts once, by its period, where it was taken.
bool Histogram::counts_plainly() const {
  const bool leaves_some_out = query_.filter.selects_threads() || query_.sample_test || query_.hide_unresolved ||
                               std::ranges::any_of(sample_keys_, &SortKey::drops_zero);
  const bool changes_weights = query_.unit != Query::Unit::sample || query_.wall_time || query_.idle_share ||
                               heap_events_ || has_latency_ || cut_event_ != UINT32_MAX;
  const bool changes_frames =
      merger_ || query_.absorbs_callees || query_.branch_history || recording_.folds_evaluator();
  return !leaves_some_out && !changes_weights && !changes_frames && query_.time == Query::Time::ignored;
}

[[gnu::always_inline]] inline void Histogram::add_plain_sample(resolve::SampleView& view) {
  ++events[view.event].samples;
  const resolve::FrameId sampled = view.sampled_frame();
  if (reads_stacks_) view.stack = stack_of(view);
  set_context(0, view.event);
  for (size_t i = 0; i < sample_keys_.size(); ++i) set_context(i + 1, sample_keys_[i]->value(view));
  EntryKey key = key_of(sampled, view.stack);
  key.context = context_id();
  pending_.push_back({key, {view.sample.period, 1}});
}

void Histogram::add_sample(resolve::SampleView& view) {
  const perfdata::Sample& sample = view.sample;
  uint64_t period = query_.unit == Query::Unit::weight ? std::max<uint64_t>(sample.weight, 1) : sample.period;
  if (const std::optional<WallTime>& wall = query_.wall_time) [[unlikely]] {
    const uint64_t time = wall->nanoseconds(view.event, sample);
    if (query_.idle_share) {
      ThreadTime& sums = thread_times[sample.tid];
      (wall->is_waiting(view.event) ? sums.waiting : sums.running) += time;
    }
    if (query_.adds_up_wall_time && !wall->counts(view.event)) return;
    if (query_.adds_up_wall_time) period = time;
  }
  const bool is_wanted = (!query_.filter.selects_threads() || query_.filter.accepts(view.thread)) &&
                         (!query_.sample_test || query_.sample_test(view));
  resolve::FrameId sampled = recording_.folds_evaluator() ? fold_stack(view) : view.sampled_frame();
  if (query_.hide_unresolved && !is_resolved(sampled)) return;
  ++events[table_event(view.event)].samples;
  if (query_.counts_branches()) return add_branches(view, is_wanted);

  if (merger_) {
    if (!is_wanted || !merge_frames(view, sampled)) return;
  } else if (reads_stacks_ && is_wanted) {
    view.stack = stack_of(view);
    if (query_.absorbs_callees) [[unlikely]]
      drop_callees(view, sampled);
  }
  if (query_.time != Query::Time::ignored) make_room_in_time(view);
  count(view, key_of(sampled, view.stack), period, is_wanted);
}

void Histogram::drop_callees(resolve::SampleView& view, resolve::FrameId& sampled) {
  for (size_t depth = view.stack.size(); depth-- > 0;) {
    const resolve::Function* function = recording_.frames().function(view.stack[depth]);
    if (!function || !function->has_name()) continue;
    const auto [absorbs, is_new] = absorbers_.try_emplace(function);
    if (is_new) absorbs->second = query_.absorbs_callees(function->name());
    if (!absorbs->second) continue;
    view.stack = view.stack.subspan(depth);
    sampled = view.stack.front();
    return;
  }
}

void Histogram::add_branches(resolve::SampleView& view, bool is_wanted) {
  for (size_t i = 0; i < view.sample.branches.size(); ++i) {
    view.branch_number = i;
    const bool is_block = query_.unit == Query::Unit::block;
    if (is_block && !view.has_timed_block()) continue;
    const resolve::FrameId target = view.worker.resolver.frame_in_any_mode(RuntimeAddress{view.branch().to});
    const resolve::FrameId source = view.worker.resolver.frame_in_any_mode(RuntimeAddress{view.branch().from});
    if (!query_.hide_unresolved || (is_resolved(target) && is_resolved(source)))
      count(view, {.sampled = target, .callers = no_stack}, is_block ? view.next_branch().cycles : 1, is_wanted);
  }
}

// The keys see each part as a sample, at the time that it starts.
void Histogram::add_in_parts(const resolve::SampleView& wait) {
  constexpr size_t group_size = 1024;
  perfdata::Sample part = wait.sample;
  resolve::SampleView view{part, wait.event, wait.thread, wait.worker};
  const uint64_t end = wait.sample.time;
  part.time = perfdata::wait_start(wait.sample);
  if (part.time == end) return add_sample(view);
  for (size_t parts = 1; part.time < end && !has_overlong_wait; part.time += part.period, ++parts) {
    part.period = end - part.time;
    for (const SortKey* key : sample_keys_) {
      if (key->next_change) part.period = std::min(part.period, key->next_change(wait.sample, part.time) - part.time);
    }
    add_sample(view);
    if (parts % group_size == 0) count_pending();
    has_overlong_wait = parts > max_parts_of_wait;
  }
}

// False if a filter leaves the sample out.
bool Histogram::merge_frames(resolve::SampleView& view, resolve::FrameId& sampled) {
  const std::optional<resolve::FrameId> merged = merger_->merge_sampled(sampled);
  const auto stack = merged ? merger_->merge_stack(stack_of(view), sampled) : std::nullopt;
  if (!stack) return false;
  sampled = *merged;
  view.stack = *stack;
  return true;
}

std::optional<perfdata::TimeSpan> Histogram::span_of(const resolve::SampleView& view) const {
  const perfdata::Sample& sample = view.sample;
  if (sample.time == 0 || sample.time >= perfdata::first_made_up_time) return std::nullopt;
  return perfdata::TimeSpan{view.event == wait_event_ ? perfdata::wait_start(sample) : sample.time, sample.time};
}

// Where the slices have to grow, those that are counted already are joined.
void Histogram::make_room_in_time(const resolve::SampleView& view) {
  const std::optional<perfdata::TimeSpan> span = span_of(view);
  if (!span) return;
  const int old_shift = slicer.shift;
  slicer.include(span->first, span->last);
  if (slicer.shift == old_shift || query_.time != Query::Time::in_slices) return;

  count_pending();
  const auto old_contexts = std::exchange(contexts, {});
  std::vector<uint32_t> ids(old_contexts.size());
  for (uint32_t id = 0; id < ids.size(); ++id) {
    std::ranges::copy(old_contexts[id], context_.begin());
    if (context_.back() != TimeSlicer::no_slice) context_.back() >>= slicer.shift - old_shift;
    ids[id] = contexts.intern(context_);
  }
  has_new_context_ = true;
  weights.change_keys([&](EntryKey& key) { key.context = ids[key.context]; });
  for (TimedEntry& entry : timed_entries) entry.key.context = ids[entry.key.context];
}

void Histogram::count_in_time(const resolve::SampleView& view, EntryKey key, Weight weight) {
  EventCount& event = events[view.event];
  event.min_period = std::min(event.min_period, weight.period);
  event.max_period = std::max(event.max_period, weight.period);
  const std::optional<perfdata::TimeSpan> span = span_of(view);
  if (has_each_time) pending_times_.push_back({span ? span->first : 0, weight.period, pending_.size()});
  if (query_.time == Query::Time::in_slices) {
    // A wait is shared among the slices that it spans, and is one sample in the last.
    uint64_t slice = span ? slicer.slice_at(span->first) : TimeSlicer::no_slice;
    for (uint64_t from = span ? span->first : 0; span && slice < slicer.slice_at(span->last); ++slice) {
      const uint64_t end = (slice + 1) << slicer.shift;
      set_context(context_.size() - 1, slice);
      key.context = context_id();
      pending_.push_back({key, {end - from, 0}});
      weight.period -= end - std::exchange(from, end);
    }
    set_context(context_.size() - 1, slice);
  }
  key.context = context_id();
  pending_.push_back({key, weight});
}

// Keeps the stack for stack_of(), and gives the frame that counts as sampled.
resolve::FrameId Histogram::fold_stack(const resolve::SampleView& view) {
  const resolve::FrameId sampled = view.sampled_frame();
  const auto stack = view.worker.resolver.stack(view.sample, recording_.metadata().events[view.event].attr).frames;
  resolve::fold_evaluator(stack, recording_.frames(), folded_);
  return !folded_.empty() && stack.front() == sampled ? folded_.front() : sampled;
}

std::span<const resolve::FrameId> Histogram::stack_of(const resolve::SampleView& view) {
  resolve::Resolver& resolver = view.worker.resolver;
  const auto stack =
      recording_.folds_evaluator()
          ? std::span<const resolve::FrameId>(folded_).first(std::min<size_t>(folded_.size(), query_.max_stack))
          : resolver.stack(view.sample, recording_.metadata().events[view.event].attr, query_.max_stack).frames;
  if (!query_.branch_history) return stack;

  history_.clear();
  for (size_t i = 0; i < view.sample.branches.size() && history_.size() < query_.max_stack; ++i) {
    const perfdata::Branch branch = view.sample.branches[i];
    if (branch.from == 0) continue;  // A slot that the hardware has not filled.
    history_.push_back(resolver.frame_in_any_mode(RuntimeAddress{branch.to}));
    history_.push_back(resolver.frame_in_any_mode(RuntimeAddress{branch.from}));
    BranchOutcomes& outcomes = branches[history_.back()];
    ++outcomes.taken;
    outcomes.predicted += branch.predicted;
    outcomes.mispredicted += branch.mispredicted;
    outcomes.cycles += branch.cycles;
  }
  history_.insert(history_.end(), stack.begin(), stack.end());
  return history_;
}

namespace {

// A filter may leave out all samples of a file, which must then not be looked for.
std::optional<resolve::Pass::Preload> names_to_preload(const Query& query) {
  if (!query.needs_functions() || !query.filter.accepts_all() || query.sample_test) return std::nullopt;
  const bool stacks = query.keeps_stacks() && query.max_stack == SIZE_MAX;
  return resolve::Pass::Preload{stacks, query.keys_need_source() || (stacks && query.inlines)};
}

}  // namespace

Result<std::vector<Histogram>> count_samples(resolve::Recording& recording, const Query& query, resolve::Pass pass) {
  std::vector<Histogram> histograms(recording.worker_count(), Histogram(query, recording));
  pass.reads_stacks = query.reads_stacks();
  pass.preload = names_to_preload(query);
  pass.heap = {.views = query.heap_views, .span = query.filter.whole_span()};
  pass.take = [&histograms, also = std::move(pass.take)](resolve::Records records, resolve::Worker& worker) {
    histograms[worker.index].add(records, worker);
    if (also) also(records, worker);
  };
  SONDE_TRY(recording.run(pass));
  if (std::ranges::any_of(histograms, &Histogram::has_overlong_wait)) {
    return fail("cannot sort by time",
                fmt::format("a wait lasts through more than {} rows", Histogram::max_parts_of_wait),
                "give a larger --time-quantum, or a part of the recording with --time");
  }
  return histograms;
}

HiddenThreads hide_idle_threads(std::span<Histogram> histograms, const Query& query) {
  if (!query.idle_share) return {};
  ThreadTimes times;
  for (const Histogram& histogram : histograms) {
    for (const auto& [tid, time] : histogram.thread_times) {
      times[tid].running += time.running;
      times[tid].waiting += time.waiting;
    }
  }
  const absl::flat_hash_set<int32_t> idle = threads_that_hardly_ran(times, *query.idle_share);
  for (Histogram& histogram : histograms) {
    const auto weights = std::exchange(histogram.weights, {});
    for (const auto& [key, weight] : weights.entries()) {
      const std::span<const uint64_t> context = histogram.contexts[key.context];
      if (idle.contains(static_cast<int32_t>(context.back()))) {
        histogram.events[context.front()].samples -= weight.samples;
      } else {
        histogram.weights[key] = weight;
      }
    }
  }
  uint64_t hidden = 0, all = 0;
  for (const auto& [tid, time] : times) {
    all += time.waiting;
    if (idle.contains(tid)) hidden += time.waiting;
  }
  return {idle.size(), all == 0 ? 0 : static_cast<double>(hidden) / static_cast<double>(all)};
}

}  // namespace sonde::profile
