#include "capture/waits/wait_stage.h"

#include <fmt/format.h>

#include "base/byte_writer.h"
#include "kernel/machine.h"

namespace sonde::capture {
namespace {

using WakerKind = perfdata::Waker::Kind;

// A waker may act while its thread is still on the way off the CPU.
constexpr uint64_t earliest_waking_ns = 200'000;
// From the tracepoint of a waking to the BPF program on it, even if a virtual CPU is interrupted between them.
constexpr uint64_t longest_waking_ns = 2'000'000;
// After this many rounds without a record, nothing older than this is held anywhere.
constexpr uint32_t rounds_to_settle = 3;
constexpr uint64_t settled_age_ns = 150'000'000;
// A timeout is set directly before its wait. An older one is of a call that did not have to wait.
constexpr uint64_t timeout_lead_ns = 1'000'000;
constexpr size_t max_stray_wakings = 256;

// What the data of every tracepoint starts with.
constexpr size_t trace_flags_offset = 2, trace_tid_offset = 4;
constexpr uint8_t in_hard_interrupt = 0x08 | 0x40, in_interrupt = in_hard_interrupt | 0x10;

// 0 if the data is too short.
template <typename T>
T raw_field(const perfdata::Sample& sample, size_t offset) {
  return offset + sizeof(T) <= sample.raw.size() ? load<T>(sample.raw.data() + offset) : 0;
}

// The first address after the kernel's frames, if any.
size_t first_user_frame(std::span<const uint64_t> chain) {
  return std::ranges::find(chain, perfdata::chain_marker::user) - chain.begin() + 1;
}

void copy_chain(perfdata::Packed<uint64_t> chain, std::vector<uint64_t>& into) {
  into.resize(chain.size());
  for (size_t i = 0; i < chain.size(); ++i) into[i] = chain[i];
}

}  // namespace

WaitStage::WaitStage(kernel::Kernel& kernel, const perfdata::EventTable& input, const perfdata::EventTable& output,
                     const WaitEvents& waits, FollowedThreads followed, stream::RecordSink& next)
    : kernel_(kernel),
      input_(input),
      output_(output),
      waits_(waits),
      followed_(std::move(followed)),
      next_(next),
      keeps_switches_(
          std::ranges::any_of(output.all(), [](const auto& event) { return event.attr.context_switch != 0; })),
      samples_(input.size()) {}

void WaitStage::set_sampling(bool on) {
  const std::lock_guard lock(mutex_);
  if (on == (sampling_changes_.size() % 2 == 0)) sampling_changes_.push_back(waits_.now());
  pauses_ = sampling_changes_.size() / 2;
}

uint64_t WaitStage::sampled_time(uint64_t begin, uint64_t end) {
  const std::lock_guard lock(mutex_);
  uint64_t total = 0;
  size_t on = (std::ranges::upper_bound(sampling_changes_, begin) - sampling_changes_.begin()) / 2 * 2;
  for (; on < sampling_changes_.size() && sampling_changes_[on] < end; on += 2) {
    const uint64_t to = on + 1 < sampling_changes_.size() ? std::min(end, sampling_changes_[on + 1]) : end;
    total += to - std::min(to, std::max(begin, sampling_changes_[on]));
  }
  return total;
}

Result<> WaitStage::write(const stream::Chunk& chunk) {
  quiet_rounds_ = 0;
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    const uint32_t event = input_.index_of(record);
    if (event == perfdata::EventTable::unknown) return;
    latest_time_ = std::max(latest_time_, input_.time_of(record, event));
    cut_at_pauses(latest_time_);
    if (record.type() == perfdata::RecordType::lost) last_loss_ = latest_time_;
    bool is_kept = true;
    if (record.type() == perfdata::RecordType::sample) {
      is_kept = take_sample(record, event);
    } else if (const auto decoded = perfdata::decode_side_band(record, input_.layout(event))) {
      if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded)) take_task(*task);
      if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded)) {
        if (comm->is_exec) waiters_[comm->tid].pid = comm->pid;
        if (const auto named = waiters_.find(comm->tid); named != waiters_.end()) named->second.name = comm->name;
      }
      if (const auto* change = std::get_if<perfdata::SwitchRecord>(&*decoded)) {
        take_switch(*change, input_.layout(event).origin_of(record));
        is_kept = keeps_switches_;
      }
    }
    if (is_kept) ByteWriter(out_).append(record.bytes());
  });
  return next_.send(std::exchange(out_, {}));
}

// True if the sample goes on as it is.
bool WaitStage::take_sample(perfdata::Record record, uint32_t event) {
  perfdata::Sample& sample = samples_[event];
  if (!input_.layout(event).decode(record, sample)) return false;
  if (event == waits_.switches) {
    take_switch_sample(sample);
  } else if (event == waits_.wakings) {
    take_waking(sample);
  } else if (event == waits_.waker_stacks) {
    take_waker_stack(sample);
  } else if (event == waits_.timeouts || event == waits_.process_timers) {
    take_timer(sample, event == waits_.timeouts);
  } else if (event == waits_.outer_ids) {
    take_outer_id(sample);
  } else if (const auto found = waiters_.find(sample.tid); found != waiters_.end()) {
    // It ran when the recording began, or the record of its return was lost.
    constexpr uint64_t longest_switch_ns = 1'000'000;
    if (sample.time > found->second.since + longest_switch_ns && found->second.since != 0)
      found->second.state = Waiter::State::running;
  }
  return event < waits_.switches;
}

void WaitStage::take_switch_sample(const perfdata::Sample& sample) {
  const auto found = waiters_.find(sample.tid);
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  if (sample.period > 1) {
    waiter.looked_at = sample.period;
    waiter.seen_futex = sample.addr;
    copy_chain(sample.callchain, waiter.seen_chain);
    if (waiter.state == Waiter::State::unproven) waiter.state = Waiter::State::waiting;
    return;
  }
  const bool is_late = sample.period == 0;
  if (is_late && waiter.state != Waiter::State::waiting) return;
  if (!is_late) {
    waiter.state = Waiter::State::running;
    waiter.cgroup = sample.cgroup;
  }
  waiter.was_sampled = true;
  waiter.is_drawn = is_late && sample.addr == of_drawn_wait;
  waiter.argument = sample.user_registers.abi ? sample.user_registers.get(waits_.argument_register).value_or(0) : 0;
  copy_chain(sample.callchain, waiter.chain);
}

perfdata::Waker WaitStage::read_waker(const perfdata::Sample& sample, std::vector<uint64_t>& chain) {
  const auto flags = raw_field<uint8_t>(sample, trace_flags_offset);
  const bool is_followed = waiters_.contains(sample.tid);
  perfdata::Waker waker{flags & in_interrupt ? WakerKind::interrupt : WakerKind::thread, sample.pid, sample.tid,
                        sample.time};
  copy_chain(sample.callchain, chain);
  trim_waker_chain(sample.tid, flags, chain);
  if (!(flags & in_hard_interrupt) && !is_followed && sample.tid > 0)
    name_of_stranger(sample.tid).copy(waker.name.data(), waker.name.size() - 1);
  return waker;
}

// A soft interrupt may be the thread's own doing: a packet to this machine is delivered as it is sent.
void WaitStage::trim_waker_chain(int32_t tid, uint8_t flags, std::vector<uint64_t>& chain) const {
  if (flags & in_hard_interrupt || !waiters_.contains(tid)) chain.resize(first_user_frame(chain) - 1);
}

void WaitStage::use_offered_chain(Waiter& waiter) const {
  const auto [earlier, later] = std::minmax(waiter.waker.time, waiter.offered_by.time);
  if (waiter.offered_by.tid != waiter.waker.tid || later - earlier > longest_waking_ns) return;
  waiter.waker_chain = waiter.offered_chain;
  trim_waker_chain(waiter.waker.tid, waiter.waking_flags, waiter.waker_chain);
}

void WaitStage::take_waker_stack(const perfdata::Sample& sample) {
  const auto found = waiters_.find(static_cast<int32_t>(sample.addr));
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  waiter.offered_by = {.tid = sample.tid, .time = sample.time};
  copy_chain(sample.callchain, waiter.offered_chain);
  if (waiter.waker.kind != WakerKind::thread && waiter.waker.kind != WakerKind::interrupt) return;
  use_offered_chain(waiter);
  blame_waker(found->first, waiter);
}

void WaitStage::take_waking(const perfdata::Sample& sample) {
  auto tid = raw_field<int32_t>(sample, waits_.woken_tid_offset);
  if (waits_.outer_ids) {
    const auto inner = inner_tids_.find(tid);
    if (inner == inner_tids_.end()) return keep_stray_waking(sample);
    tid = inner->second;
  }
  const auto found = waiters_.find(tid);
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  // The kernel may tell the events of both threads. Only the waker's own get its frame pointer chain.
  const bool is_repeat = waiter.waker.tid == sample.tid && sample.time - waiter.waker.time < earliest_waking_ns;
  if (is_repeat && waiter.waker_chain.size() >= sample.callchain.size()) return;
  waiter.waker = read_waker(sample, waiter.waker_chain);
  waiter.waking_flags = raw_field<uint8_t>(sample, trace_flags_offset);
  use_offered_chain(waiter);
  blame_waker(tid, waiter);
}

// At the wake-up, as the waker may have slept again by the time that the thread runs.
void WaitStage::blame_waker(int32_t tid, Waiter& waiter) {
  waiter.earlier_parts.clear();
  perfdata::Waker waker = waiter.waker;
  if (waker.kind != WakerKind::thread) return;
  const auto followed = waiters_.find(waker.tid);
  // The kernel's part of a thread's stack is much the same for every lock.
  const std::span<const uint64_t> chain = waiter.waker_chain;
  const size_t user = first_user_frame(chain);
  waker.callchain = perfdata::Packed<uint64_t>(std::as_bytes(user < chain.size() ? chain.subspan(user - 1) : chain));
  Blame blame{.encoded = perfdata::encode_waker(waker)};
  if (followed != waiters_.end()) blame.thread = {waker.pid, waker.tid};
  waiter.blame = std::make_shared<const Blame>(std::move(blame));
  if (followed != waiters_.end() && waiter.state == Waiter::State::waiting)
    waiter.earlier_parts =
        followed->second.sleeps.pass_on(waiter.blame, tid, place_of(waiter, waker.time), waiter.since);
}

void WaitStage::keep_stray_waking(const perfdata::Sample& sample) {
  constexpr size_t name_size = 16;  // The name comes directly before the id.
  if (waits_.woken_tid_offset < name_size || sample.raw.size() < waits_.woken_tid_offset) return;
  if (stray_wakings_.size() == max_stray_wakings) stray_wakings_.pop_front();
  StrayWaking& stray = stray_wakings_.emplace_back();
  stray.woken_name = text_until_nul(sample.raw.subspan(waits_.woken_tid_offset - name_size, name_size));
  stray.waker = read_waker(sample, stray.chain);
  stray.flags = raw_field<uint8_t>(sample, trace_flags_offset);
}

// A thread that has slept since before the recording has shown no outer id, so its name must do.
void WaitStage::adopt_stray_waking(int32_t tid, Waiter& waiter) {
  const auto stray = std::ranges::find(stray_wakings_, waiter.name, &StrayWaking::woken_name);
  if (stray == stray_wakings_.end()) return;
  waiter.waker = stray->waker;
  waiter.waker_chain = std::move(stray->chain);
  waiter.waking_flags = stray->flags;
  use_offered_chain(waiter);
  stray_wakings_.erase(stray);
  blame_waker(tid, waiter);
}

void WaitStage::take_outer_id(const perfdata::Sample& sample) {
  const auto found = waiters_.find(sample.tid);
  if (found == waiters_.end()) return;
  found->second.outer_tid = raw_field<int32_t>(sample, trace_tid_offset);
  inner_tids_[found->second.outer_tid] = sample.tid;
}

void WaitStage::take_timer(const perfdata::Sample& sample, bool is_timeout) {
  const auto found = waiters_.find(sample.tid);
  if (found == waiters_.end() || raw_field<uint8_t>(sample, trace_flags_offset) & in_interrupt) return;
  const uint64_t deadline = waits_.on_own_clock(raw_field<uint64_t>(sample, waits_.deadline_offset));
  if (!is_timeout) return clues_.set_timer(sample.pid, raw_field<uint64_t>(sample, waits_.timer_offset), deadline);
  found->second.deadline = deadline;
  found->second.deadline_set = sample.time;
}

// No record names a thread outside the target.
const std::string& WaitStage::name_of_stranger(int32_t tid) {
  const auto [entry, is_new] = strangers_.try_emplace(tid);
  if (is_new) entry->second = kernel::read_line(kernel_, fmt::format("/proc/{}/comm", tid)).value_or("");
  return entry->second;
}

void WaitStage::take_switch(const perfdata::SwitchRecord& change, const perfdata::Origin& origin) {
  // Across a whole CPU, the last switch of a thread follows its EXIT.
  if (origin.tid <= 0 || (change.is_cpu_wide && !waiters_.contains(origin.tid))) return;
  Waiter& waiter = waiters_[origin.tid];
  waiter.pid = origin.pid;
  if (change.is_out) {
    if (waiter.state != Waiter::State::running) waiter.was_sampled = false;  // That was at an earlier switch.
    waiter.state = Waiter::State::waiting;
    waiter.began = waiter.since = origin.time;
    waiter.cpu = origin.cpu;
    if (waiter.deadline_set + timeout_lead_ns < origin.time) waiter.deadline = 0;
    if (change.is_preempted || waiter.waker.time + earliest_waking_ns < origin.time)
      waiter.waker = {change.is_preempted ? WakerKind::preempted : WakerKind::unknown};
    return;
  }
  if (waiter.state != Waiter::State::running) end_wait(origin.tid, waiter, origin.time);
  // It may have been preempted between setting a timeout and going to sleep.
  if (waiter.waker.kind != WakerKind::preempted) waiter.deadline = 0;
  waiter.deadline_set = origin.time;
  waiter.state = Waiter::State::running;
  waiter.was_sampled = waiter.is_drawn = false;
  waiter.waker = waiter.offered_by = {};
  waiter.earlier_parts.clear();
}

void WaitStage::end_wait(int32_t tid, Waiter& waiter, uint64_t end) {
  // The two clocks of its length may disagree a little.
  if (!waiter.was_sampled && waiter.state == Waiter::State::waiting && end - waiter.began < 2 * waits_.threshold) {
    waiter.skipped_time += sampled_time(waiter.since, end);
    return;
  }
  perfdata::Waker& waker = waiter.waker;
  if (waker.kind == WakerKind::unknown && waits_.outer_ids && waiter.outer_tid == 0) adopt_stray_waking(tid, waiter);
  // That nothing was reported tells something only if all was watched, from the start of the wait.
  if (waker.kind == WakerKind::unknown && waits_.timeouts && waiter.was_sampled) {
    waker = clues_.explain(waiter.pid, waiter.since, end, waiter.deadline);
    if (waker.kind == WakerKind::outside && last_loss_ >= waiter.since) waker = {};
  }
  if (waker.kind == WakerKind::interrupt) waker.callchain = perfdata::Packed(waiter.waker_chain);
  if (waker.kind != WakerKind::thread) {
    waiter.earlier_parts.clear();
    waiter.blame = std::make_shared<const Blame>(Blame{.encoded = perfdata::encode_waker(waker)});
  }
  Bytes ending;
  for (const BlamedPart& part : waiter.earlier_parts)
    perfdata::encode_earlier_part(part.until, part.held_up_by, part.blame->encoded, ending);
  perfdata::encode_last_part(waiter.blame->encoded, ending);
  write_wait(tid, waiter, end, ending);
  if (waiter.is_drawn) waiter.skipped_time = 0;

  if (waker.kind == WakerKind::preempted) return;
  const bool is_anothers_doing = waker.kind == WakerKind::thread || waker.kind == WakerKind::outside;
  waiter.earlier_parts.push_back({end, is_anothers_doing ? waiter.blame : nullptr});
  waiter.sleeps.add(place_of(waiter, end), waiter.began, std::exchange(waiter.earlier_parts, {}));
}

void WaitStage::take_task(const perfdata::TaskRecord& task) {
  if (task.is_exit) {
    if (auto gone = waiters_.extract(task.tid)) {
      write_skipped_time(task.tid, gone.mapped(), task.time);
      inner_tids_.erase(gone.mapped().outer_tid);
    }
    if (waits_.timeouts) clues_.note_exit(task);
  } else if (!task.already_ran) {
    waiters_[task.tid] = {.pid = task.pid,
                          .state = Waiter::State::unproven,
                          .began = task.time,
                          .since = task.time,
                          .waker = {WakerKind::preempted}};
  } else if (followed_.has(task.tid)) {
    waiters_[task.tid] = {.pid = task.pid, .state = Waiter::State::unproven};
  }
}

// Null if nothing tells where it waits.
const std::vector<uint64_t>* WaitStage::known_chain(const Waiter& waiter, uint64_t end) {
  if (waiter.was_sampled) return &waiter.chain;
  const bool was_seen = waiter.began <= waiter.looked_at && waiter.looked_at <= end && !waiter.seen_chain.empty();
  return was_seen ? &waiter.seen_chain : nullptr;
}

WaitSite WaitStage::place_of(const Waiter& waiter, uint64_t end) {
  const std::vector<uint64_t>* chain = known_chain(waiter, end);
  if (!chain) return {};
  return WaitSite::of(std::span(*chain).subspan(std::min(chain->size(), first_user_frame(*chain))),
                      waiter.was_sampled ? waiter.argument : 0);
}

void WaitStage::write_wait(int32_t tid, const Waiter& waiter, uint64_t end, ByteSpan ending) {
  static const std::vector<uint64_t> no_chain{perfdata::chain_marker::user, perfdata::truncated_stack_address};
  if (!waiter.was_sampled && followed_.only_if_sampled) return;
  const std::vector<uint64_t>* known = known_chain(waiter, end);
  const std::vector<uint64_t>& chain = known ? *known : no_chain;
  perfdata::Sample sample;
  static_cast<perfdata::Origin&>(sample) = {waiter.pid, tid, end, output_[waits_.switches].ids.front(), 0, waiter.cpu};
  sample.period = sampled_time(waiter.since, end) + (waiter.is_drawn ? waiter.skipped_time : 0);
  if (sample.period == 0) return;
  // Every wait stands in the scheduler, so as in perf the sampled address is where the thread left its own code.
  const size_t user = first_user_frame(chain);
  const bool has_user = user < chain.size();
  sample.ip = has_user ? chain[user] : chain.size() > 1 ? chain[1] : 0;
  sample.misc = static_cast<uint16_t>(has_user ? perfdata::CpuMode::user : perfdata::CpuMode::kernel);
  if (known && waiter.waker.kind != WakerKind::preempted)
    sample.addr = !waiter.was_sampled ? waiter.seen_futex : waits_.futex_code.is_in(chain) ? waiter.argument : 0;
  sample.cgroup = waiter.cgroup;
  sample.callchain = perfdata::Packed(chain);
  sample.aux = ending;
  waits_written_ += output_.layout(waits_.switches).encode(sample, out_);
}

// What no later sample can stand for goes with the thread's last.
void WaitStage::write_skipped_time(int32_t tid, Waiter& waiter, uint64_t end) {
  if (waiter.skipped_time == 0 || waiter.chain.empty()) return;
  waiter.was_sampled = waiter.is_drawn = true;
  waiter.since = end;
  Bytes ending;
  perfdata::encode_last_part(perfdata::encode_waker({}), ending);
  write_wait(tid, waiter, end, ending);
}

void WaitStage::write_open_waits(uint64_t end) {
  std::vector<int32_t> tids;
  for (const auto& [tid, waiter] : waiters_) {
    if (waiter.state == Waiter::State::waiting && waiter.since < end) tids.push_back(tid);
  }
  std::ranges::sort(tids);
  for (const int32_t tid : tids) {
    Waiter& waiter = waiters_[tid];
    const WakerKind kind = waiter.waker.kind == WakerKind::preempted ? WakerKind::preempted : WakerKind::unfinished;
    Bytes ending;
    perfdata::encode_last_part(perfdata::encode_waker({kind}), ending);
    write_wait(tid, waiter, end, ending);
    waiter.since = end;
  }
}

// A sample stands for one unbroken stretch of time, so a wait that lasts through a pause becomes two.
void WaitStage::cut_at_pauses(uint64_t time) {
  for (; pauses_passed_ < pauses_; ++pauses_passed_) {
    std::unique_lock lock(mutex_);
    const uint64_t pause = sampling_changes_[2 * pauses_passed_ + 1];
    lock.unlock();
    if (pause >= time) return;
    write_open_waits(pause);
  }
}

Result<> WaitStage::cut_open_waits() {
  const bool is_settled = quiet_rounds_ >= rounds_to_settle;
  const uint64_t end = std::max(latest_time_, is_settled ? waits_.now() - settled_age_ns : 0);
  cut_at_pauses(end);
  write_open_waits(end);
  return next_.send(std::exchange(out_, {}));
}

Result<> WaitStage::end_round(double backlog) {
  ++quiet_rounds_;
  strangers_.clear();
  if (cut_interval_ != 0 && waits_.now() - last_cut_ >= cut_interval_) {
    last_cut_ = waits_.now();
    SONDE_TRY(cut_open_waits());
  }
  return next_.end_round(backlog);
}

Result<> WaitStage::finish() {
  set_sampling(false);
  cut_at_pauses(UINT64_MAX);
  for (auto& [tid, waiter] : waiters_) write_skipped_time(tid, waiter, latest_time_);
  SONDE_TRY(next_.send(std::exchange(out_, {})));
  return next_.finish();
}

void trim_waits_to_start(std::deque<stream::Chunk>& chunks, const perfdata::EventTable& events) {
  const auto found = std::ranges::find_if(events.all(), perfdata::is_wait_event);
  if (found == events.all().end()) return;
  const auto waits = static_cast<uint32_t>(found - events.all().begin());
  std::optional<uint64_t> start;
  perfdata::Sample wait;
  for (stream::Chunk& chunk : chunks) {
    Bytes trimmed;
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      const uint32_t event = events.index_of(record);
      if (!start && event != perfdata::EventTable::unknown) start = events.time_of(record, event);
      if (record.type() != perfdata::RecordType::sample || event != waits || !events.layout(waits).decode(record, wait))
        return ByteWriter(trimmed).append(record.bytes());
      wait.period = std::min(wait.period, wait.time - std::min(wait.time, start.value_or(0)));
      if (wait.period > 0) events.layout(waits).encode(wait, trimmed);
    });
    chunk = std::make_shared<const Bytes>(std::move(trimmed));
  }
}

}  // namespace sonde::capture
