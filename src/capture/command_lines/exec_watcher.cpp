#include "capture/command_lines/exec_watcher.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "capture/rings/drain.h"
#include "capture/targets/processes.h"
#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

constexpr size_t exec_ring_bytes = 32 << 10;
constexpr size_t max_exec_events = 4096;
// The kernel reports an exec before it has set up the words.
constexpr timespec exec_retry_interval{.tv_sec = 0, .tv_nsec = 50'000};
constexpr std::chrono::milliseconds longest_exec(500);
// The recording's own report of an exec may have been lost, and then nobody asks.
constexpr std::chrono::seconds unclaimed_exec_life(30);

events::PlannedEvent exec_event(const perfdata::Attr& recorded, const events::Targets& targets) {
  events::PlannedEvent event{.name = "dummy:u", .pmu = "software", .is_tracking = true};
  perfdata::Attr& attr = event.attr;
  attr.type = perfdata::event_type::software;
  attr.config = perfdata::software_event::dummy;
  attr.sample_period = 1;
  attr.sample_type = perfdata::sample_field::time;
  attr.inherit = targets.inherit && !targets.threads.empty() && !targets.cpus.empty();
  attr.exclude_kernel = attr.exclude_hv = attr.sample_id_all = attr.comm = attr.comm_exec = attr.watermark = 1;
  attr.wakeup_events = 1;
  attr.use_clockid = recorded.use_clockid;
  attr.clockid = recorded.clockid;
  return event;
}

}  // namespace

std::unique_ptr<ExecWatcher> ExecWatcher::start(kernel::Kernel& kernel, const perfdata::Attr& recorded,
                                                events::Targets targets) {
  if (targets.threads.size() * std::max<size_t>(targets.cpus.size(), 1) > max_exec_events) return nullptr;
  targets.cgroups.clear();
  Output nowhere;
  Notes unheard(nowhere);
  Result<events::OpenedEvents> opened = events::open_plan(kernel, {exec_event(recorded, targets)}, targets, unheard);
  if (!opened) return nullptr;
  std::unique_ptr<ExecWatcher> watcher(new ExecWatcher(kernel));
  watcher->opened_ = *std::move(opened);
  watcher->events_ = perfdata::EventTable(watcher->opened_.described());
  auto rings = map_rings(kernel, watcher->opened_, std::max(exec_ring_bytes, page_size())).value_or(std::nullopt);
  watcher->stop_.reset(::eventfd(0, EFD_CLOEXEC));
  if (!rings || !watcher->stop_) return nullptr;
  watcher->rings_ = *std::move(rings);
  watcher->thread_ = std::thread(&ExecWatcher::watch, watcher.get());
  return watcher;
}

ExecWatcher::~ExecWatcher() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void ExecWatcher::watch() {
  ::pthread_setname_np(::pthread_self(), "sonde-exec");
  ask_to_run_promptly();
  std::vector<pollfd> watched(rings_.size() + 1, {.fd = stop_.get(), .events = POLLIN});
  for (bool retries = false; watched.back().revents == 0;) {
    for (size_t i = 0; i < rings_.size(); ++i) {
      if (watched[i].revents & (POLLHUP | POLLERR)) rings_[i]->drop_polled_event();
      watched[i].fd = rings_[i]->event_to_poll();
    }
    ::ppoll(watched.data(), watched.size(), retries ? &exec_retry_interval : nullptr, nullptr);
    const std::lock_guard lock(mutex_);
    catch_up();
    retries = !unread_.empty();
  }
}

void ExecWatcher::catch_up() {
  drain_rings();
  const Clock::time_point now = Clock::now();
  std::vector<std::tuple<int32_t, uint64_t, std::string>> read;
  read.reserve(unread_.size());
  for (const auto& [pid, time] : unread_) read.emplace_back(pid, time, read_command_line(kernel_, pid));
  drain_rings();  // A process that has gone on to another program meanwhile has given that one's words.
  for (auto& [pid, time, words] : read) {
    Exec& latest = execs_[pid].back();
    if (latest.time != time) continue;
    if (!words.empty() || now - latest.seen > longest_exec) unread_.erase(pid);
    latest.words = std::move(words);
  }
  if (now >= next_sweep_) {
    next_sweep_ = now + unclaimed_exec_life;
    absl::erase_if(execs_, [&](const auto& entry) {
      return !unread_.contains(entry.first) && now - entry.second.back().seen > unclaimed_exec_life;
    });
  }
  has_read_.notify_all();
}

void ExecWatcher::drain_rings() {
  Bytes bytes;
  for (const auto& ring : rings_) ring->drain(events_, bytes);
  std::vector<perfdata::Record> records;
  perfdata::for_each_record(bytes, [&](perfdata::Record record) { records.push_back(record); });
  std::ranges::stable_sort(records, {}, [this](perfdata::Record record) { return events_.time_of(record); });
  for (const perfdata::Record record : records) {
    const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
    if (!decoded) continue;
    if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded); comm && comm->is_exec) {
      unread_[comm->pid] = events_.time_of(record);
      execs_[comm->pid].push_back({events_.time_of(record), Clock::now()});
    } else if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded); task && task->is_exit) {
      unread_.erase(task->tid);
    }
  }
}

bool ExecWatcher::has_untaken_exec(int32_t pid) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::any_of(rings_, &Ring::unread_bytes)) catch_up();
  return execs_.contains(pid);
}

// Each event takes the time for itself, so ours is only close to the recording's.
std::string ExecWatcher::take(int32_t pid, uint64_t time) {
  std::unique_lock lock(mutex_);
  const auto is_known = [&] { return execs_.contains(pid) && execs_[pid].back().time + 50'000 >= time; };
  if (!is_known()) catch_up();
  if (!execs_.contains(pid)) return {};
  const auto distance = [time](const Exec& exec) { return std::max(exec.time, time) - std::min(exec.time, time); };
  const uint64_t ours = std::ranges::min_element(execs_[pid], {}, distance)->time;
  // With the watching thread asleep, this one must look for itself.
  while (unread_.contains(pid) && unread_[pid] == ours) {
    if (has_read_.wait_for(lock, std::chrono::milliseconds(1)) == std::cv_status::timeout) catch_up();
  }
  std::vector<Exec>& execs = execs_[pid];
  std::string words;
  if (const auto exec = std::ranges::find(execs, ours, &Exec::time); exec != execs.end()) {
    words = std::move(exec->words);
    execs.erase(exec);
  }
  if (execs.empty()) execs_.erase(pid);
  return words;
}

}  // namespace sonde::capture
