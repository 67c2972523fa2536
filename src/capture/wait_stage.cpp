#include "capture/wait_stage.h"

#include <fmt/format.h>

#include "base/byte_writer.h"
#include "kernel/machine.h"

namespace sonde::capture {
namespace {

using WakerKind = perfdata::Waker::Kind;

// A waker may act while its thread is still on the way off the CPU.
constexpr uint64_t earliest_waking_ns = 200'000;
// After this many rounds without a record, nothing older than this is held anywhere.
constexpr uint32_t rounds_to_settle = 3;
constexpr uint64_t settled_age_ns = 150'000'000;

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
                     const WaitEvents& waits, FollowedThreads followed, RecordSink& next)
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

Result<> WaitStage::write(const Chunk& chunk) {
  quiet_rounds_ = 0;
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    const uint32_t event = input_.index_of(record);
    if (event == perfdata::EventTable::unknown) return;
    latest_time_ = std::max(latest_time_, input_.time_of(record, event));
    bool is_kept = true;
    if (record.type() == perfdata::RecordType::sample) {
      is_kept = take_sample(record, event);
    } else if (const auto decoded = perfdata::decode_side_band(record, input_.layout(event))) {
      if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded)) take_task(*task);
      if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded); comm && comm->is_exec)
        waiters_[comm->tid].pid = comm->pid;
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
    copy_chain(sample.callchain, waiter.seen_chain);
    if (waiter.state == Waiter::State::unproven) waiter.state = Waiter::State::waiting;
    return;
  }
  waiter.state = Waiter::State::running;
  waiter.was_sampled = true;
  waiter.cgroup = sample.cgroup;
  copy_chain(sample.callchain, waiter.chain);
}

void WaitStage::take_waking(const perfdata::Sample& sample) {
  constexpr size_t flags_offset = 2;
  constexpr uint8_t in_interrupt = 0x08 | 0x10 | 0x40;  // Hard, soft or NMI.
  if (sample.raw.size() < std::max(waits_.woken_tid_offset, flags_offset) + sizeof(int32_t)) return;
  const auto found = waiters_.find(load<int32_t>(sample.raw.data() + waits_.woken_tid_offset));
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  const bool is_interrupt = load<uint8_t>(sample.raw.data() + flags_offset) & in_interrupt;
  const bool is_followed = waiters_.contains(sample.tid);
  // The kernel tells the events of both threads. Only the waker's own get its frame pointer chain.
  const bool is_repeat = waiter.waker.tid == sample.tid && sample.time - waiter.waker.time < earliest_waking_ns;
  if (is_repeat && waiter.waker_chain.size() >= sample.callchain.size()) return;
  waiter.waker = {is_interrupt ? WakerKind::interrupt : WakerKind::thread, sample.pid, sample.tid, sample.time};
  copy_chain(sample.callchain, waiter.waker_chain);
  if (is_interrupt || !is_followed) waiter.waker_chain.resize(first_user_frame(waiter.waker_chain) - 1);
  if (!is_interrupt && !is_followed)
    name_of_stranger(sample.tid).copy(waiter.waker.name.data(), waiter.waker.name.size() - 1);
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
    waiter.since = origin.time;
    waiter.cpu = origin.cpu;
    if (change.is_preempted || waiter.waker.time + earliest_waking_ns < origin.time)
      waiter.waker = {change.is_preempted ? WakerKind::preempted : WakerKind::unknown};
    return;
  }
  if (waiter.waker.kind == WakerKind::thread || waiter.waker.kind == WakerKind::interrupt)
    waiter.waker.callchain = perfdata::Packed(waiter.waker_chain);
  if (waiter.state != Waiter::State::running) write_wait(origin.tid, waiter, origin.time, waiter.waker);
  waiter.state = Waiter::State::running;
  waiter.was_sampled = false;
  waiter.waker = {};
}

void WaitStage::take_task(const perfdata::TaskRecord& task) {
  if (task.is_exit) {
    waiters_.erase(task.tid);
  } else if (!task.already_ran) {
    waiters_[task.tid] = {
        .pid = task.pid, .state = Waiter::State::unproven, .since = task.time, .waker = {WakerKind::preempted}};
  } else if (followed_.has(task.tid)) {
    waiters_[task.tid] = {.pid = task.pid, .state = Waiter::State::unproven};
  }
}

void WaitStage::write_wait(int32_t tid, Waiter& waiter, uint64_t end, const perfdata::Waker& waker) {
  if (!waiter.was_sampled) {
    if (followed_.only_if_sampled) return;
    const bool was_seen = waiter.since <= waiter.looked_at && waiter.looked_at <= end && !waiter.seen_chain.empty();
    waiter.chain = was_seen ? waiter.seen_chain
                            : std::vector<uint64_t>{perfdata::chain_marker::user, perfdata::truncated_stack_address};
    waiter.was_sampled = was_seen;
  }
  perfdata::Sample sample;
  static_cast<perfdata::Origin&>(sample) = {waiter.pid, tid, end, output_[waits_.switches].ids.front(), 0, waiter.cpu};
  sample.period = sampled_time(waiter.since, end);
  if (sample.period == 0) return;
  // Every wait stands in the scheduler, so as in perf the sampled address is where the thread left its own code.
  const size_t user = first_user_frame(waiter.chain);
  const bool has_user = user < waiter.chain.size();
  sample.ip = has_user ? waiter.chain[user] : waiter.chain.size() > 1 ? waiter.chain[1] : 0;
  sample.misc = static_cast<uint16_t>(has_user ? perfdata::CpuMode::user : perfdata::CpuMode::kernel);
  sample.cgroup = waiter.cgroup;
  sample.callchain = perfdata::Packed(waiter.chain);
  const Bytes ending = perfdata::encode_waker(waker);
  sample.aux = ending;
  waits_written_ += output_.layout(waits_.switches).encode(sample, out_);
}

Result<> WaitStage::write_open_waits(uint64_t end) {
  std::vector<int32_t> tids;
  for (const auto& [tid, waiter] : waiters_) {
    if (waiter.state == Waiter::State::waiting && waiter.since < end) tids.push_back(tid);
  }
  std::ranges::sort(tids);
  for (const int32_t tid : tids) {
    Waiter& waiter = waiters_[tid];
    write_wait(tid, waiter, end,
               {waiter.waker.kind == WakerKind::preempted ? WakerKind::preempted : WakerKind::unfinished});
    waiter.since = end;
  }
  return next_.send(std::exchange(out_, {}));
}

Result<> WaitStage::cut_open_waits() {
  const bool is_settled = quiet_rounds_ >= rounds_to_settle;
  return write_open_waits(std::max(latest_time_, is_settled ? waits_.now() - settled_age_ns : 0));
}

Result<> WaitStage::end_round(double backlog) {
  ++quiet_rounds_;
  strangers_.clear();
  return next_.end_round(backlog);
}

Result<> WaitStage::finish() {
  set_sampling(false);
  SONDE_TRY(write_open_waits(std::max(latest_time_, sampling_changes_.empty() ? 0 : sampling_changes_.back())));
  return next_.finish();
}

}  // namespace sonde::capture
