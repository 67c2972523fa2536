#include "profile/histogram.h"

#include <fmt/format.h>

#include "perfdata/wait_sample.h"

namespace sonde::profile {

Histogram::Histogram(const Query& query, const resolve::Recording& recording)
    : events(recording.metadata().events.size()),
      query_(query),
      recording_(recording),
      keeps_stacks_(query.keeps_stacks()),
      reads_stacks_(query.reads_stacks()),
      has_latency_(query.layout.has_latency()) {
  for (const SortKey& key : query.layout.keys) {
    if (!key.code) sample_keys_.push_back(&key);
    if (const auto wall = key.next_change ? WallTime::of(recording.metadata().events) : std::nullopt)
      cut_event_ = wall->wait_event();
  }
  context_.resize(1 + sample_keys_.size() + query.idle_share.has_value(), UINT64_MAX);
}

void Histogram::add(resolve::Records records, resolve::Worker& worker) {
  using Reach = resolve::Lookahead::Reach;
  const Reach reach = reads_stacks_ ? Reach::whole_stack : Reach::sampled_frame;
  worker.lookahead.for_each_group(records, reach, [&](resolve::Records group) {
    for (const perfdata::OrderedRecord& record : group) {
      worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
        query_.filter.for_part_in_scope(event, sample, [&](const perfdata::Sample& part) {
          event == cut_event_ ? add_wait(part, record.order, worker) : add_sample(event, part, record.order, worker);
        });
      });
    }
    count_pending();
  });
}

void Histogram::count_pending() {
  const std::span<const uint32_t> ids = stacks.intern_all(pending_stacks_);
  for (auto& [kind, weight] : pending_) {
    if (kind.callers != no_stack) kind.callers = ids[kind.callers];
  }
  kinds.add_all(pending_);
  pending_.clear();
  pending_stacks_.clear();
}

bool Histogram::is_resolved(resolve::FrameId frame) const {
  const resolve::Function* function = recording_.frames().function(frame);
  return function && function->has_name();
}

[[gnu::always_inline]] inline void Histogram::count(const Observation& seen, EntryKey& kind, uint64_t period,
                                                    bool is_wanted) {
  Weight weight{period, 1};
  if (has_latency_) weight.latency = period / recording_.machine().parallelism_at(seen.worker.resolver.moment());
  const uint32_t event = table_event(seen.event);
  if (is_wanted) {
    bool changed = std::exchange(context_[0], event) != event;
    if (query_.idle_share) [[unlikely]] {
      const auto tid = static_cast<uint32_t>(seen.sample.tid);
      changed |= std::exchange(context_.back(), tid) != tid;
    }
    for (size_t i = 0; i < sample_keys_.size(); ++i) {
      const uint64_t value = sample_keys_[i]->value(seen);
      changed |= std::exchange(context_[i + 1], value) != value;
      is_wanted &= value != 0 || !sample_keys_[i]->drops_zero;
    }
    if (changed) context_id_ = contexts.intern(context_);
  }
  kind.context = context_id_;
  if (is_wanted) {
    pending_.emplace_back(kind, weight);
  } else {
    events[event].filtered_out += weight;
  }
}

void Histogram::add_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment,
                           resolve::Worker& worker) {
  uint64_t period = query_.unit == Query::Unit::weight ? std::max<uint64_t>(sample.weight, 1) : sample.period;
  if (const std::optional<WallTime>& wall = query_.wall_time) [[unlikely]] {
    const uint64_t time = wall->nanoseconds(event, sample);
    if (query_.idle_share) {
      ThreadTime& sums = thread_times[sample.tid];
      (wall->is_waiting(event) ? sums.waiting : sums.running) += time;
    }
    if (query_.adds_up_wall_time && !wall->counts(event)) return;
    if (query_.adds_up_wall_time) period = time;
  }
  const resolve::Thread& thread = worker.resolver.enter(sample.pid, sample.tid, moment);
  const bool is_wanted = !query_.filter.selects_threads() || query_.filter.accepts(thread);
  EntryKey kind{.sampled = worker.resolver.sampled_frame(sample), .callers = no_stack};
  if (query_.hide_unresolved && !is_resolved(kind.sampled)) return;
  ++events[table_event(event)].samples;

  Observation seen{sample, event, worker};
  if (query_.unit == Query::Unit::branch) {
    for (size_t i = 0; i < sample.branches.size(); ++i) {
      seen.branch = sample.branches[i];
      kind.sampled = worker.resolver.frame_in_any_mode(RuntimeAddress{seen.branch.to});
      const resolve::FrameId source = worker.resolver.frame_in_any_mode(RuntimeAddress{seen.branch.from});
      if (!query_.hide_unresolved || (is_resolved(kind.sampled) && is_resolved(source)))
        count(seen, kind, 1, is_wanted);
    }
    return;
  }
  if (reads_stacks_ && is_wanted) seen.stack = stack_of(seen);
  if (keeps_stacks_ && !seen.stack.empty()) {
    kind.innermost = seen.stack.front();
    kind.callers = pending_stacks_.add(seen.stack.subspan(1));
  }
  count(seen, kind, period, is_wanted);
}

// The keys see each part as a sample, at the time that it starts.
void Histogram::add_wait(const perfdata::Sample& wait, resolve::Moment moment, resolve::Worker& worker) {
  constexpr size_t group_size = 1024;
  perfdata::Sample part = wait;
  part.time = perfdata::wait_start(wait);
  if (part.time == wait.time) return add_sample(cut_event_, wait, moment, worker);
  for (size_t parts = 1; part.time < wait.time && !has_overlong_wait; part.time += part.period, ++parts) {
    part.period = wait.time - part.time;
    for (const SortKey* key : sample_keys_) {
      if (key->next_change) part.period = std::min(part.period, key->next_change(wait, part.time) - part.time);
    }
    add_sample(cut_event_, part, moment, worker);
    if (parts % group_size == 0) count_pending();
    has_overlong_wait = parts > max_parts_of_wait;
  }
}

std::span<const resolve::FrameId> Histogram::stack_of(const Observation& seen) {
  resolve::Resolver& resolver = seen.worker.resolver;
  const auto stack =
      resolver.stack(seen.sample, recording_.metadata().events[seen.event].attr, query_.max_stack).frames;
  if (!query_.branch_history) return stack;

  history_.clear();
  for (size_t i = 0; i < seen.sample.branches.size() && history_.size() < query_.max_stack; ++i) {
    const perfdata::Branch branch = seen.sample.branches[i];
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

Result<std::vector<Histogram>> count_samples(resolve::Recording& recording, const Query& query, resolve::Pass pass) {
  std::vector<Histogram> histograms(recording.worker_count(), Histogram(query, recording));
  pass.reads_stacks = query.reads_stacks();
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
    const auto kinds = std::exchange(histogram.kinds, {});
    for (const auto& [kind, weight] : kinds.entries()) {
      const std::span<const uint64_t> context = histogram.contexts[kind.context];
      if (idle.contains(static_cast<int32_t>(context.back()))) {
        histogram.events[context.front()].samples -= weight.samples;
      } else {
        histogram.kinds[kind] = weight;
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
