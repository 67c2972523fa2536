#include "capture/rings/drain.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace sonde::capture {
namespace {

constexpr size_t min_pool_bytes = 64 << 20;
constexpr size_t pool_bytes_per_ring = 4 << 20;

}  // namespace

Result<UniqueFd> make_event_fd() {
  UniqueFd fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) return fail_errno("cannot start recording", errno, "raise the limit on open files: ulimit -n");
  return fd;
}

uint64_t monotonic_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A ring of stack copies fills in 15 ms, so its reader must not wait its turn behind a busy workload. A short time
// slice needs no privilege, and since Linux 6.12 it lets a waking thread run at once. Both requests may be refused.
void ask_to_run_promptly() {
  struct SchedulingRequest {
    uint32_t size = sizeof(SchedulingRequest);
    uint32_t policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t slice_ns = 100'000;
    uint64_t deadline = 0;
    uint64_t period = 0;
  };
  if (::sched_getscheduler(0) != SCHED_OTHER) return;
  SchedulingRequest request{.nice = ::getpriority(PRIO_PROCESS, 0)};
  ::syscall(SYS_sched_setattr, 0, &request, 0);
  ::setpriority(PRIO_PROCESS, 0, std::min(request.nice, -10));  // On Linux, of this thread alone.
}

Drain::Drain(size_t groups, size_t ring_count, const perfdata::EventTable& events, std::chrono::milliseconds interval)
    : events_(events),
      interval_(interval),
      drainers_(groups),
      queue_(groups, std::max(min_pool_bytes, ring_count * pool_bytes_per_ring)),
      live_rings_(ring_count) {}

Result<std::unique_ptr<Drain>> Drain::start(const std::vector<std::vector<Ring*>>& groups,
                                            const perfdata::EventTable& events, std::chrono::milliseconds interval,
                                            int hurry_fd, std::vector<RecordSource> sources) {
  size_t ring_count = 0;
  for (const auto& rings : groups) ring_count += rings.size();
  std::unique_ptr<Drain> drain(new Drain(groups.size(), ring_count, events, interval));
  drain->sources_ = std::move(sources);
  drain->stopping_ = true;  // Until there are threads to stop.
  drain->ended_ = SONDE_TRY(make_event_fd());
  drain->failed_ = SONDE_TRY(make_event_fd());
  for (size_t i = 0; i < groups.size(); ++i)
    drain->drainers_[i] = {groups[i], SONDE_TRY(make_event_fd()), i == 0 ? hurry_fd : -1};
  drain->stopping_ = false;
  for (size_t i = 0; i < groups.size(); ++i) drain->drainers_[i].thread = std::thread(&Drain::serve, drain.get(), i);
  return drain;
}

void Drain::deliver_to(stream::RecordSink& sink) { delivery_ = std::thread(&Drain::deliver, this, &sink); }

Result<> Drain::stop() {
  if (stopping_.exchange(true)) return delivered_;
  for (const Drainer& drainer : drainers_) ::eventfd_write(drainer.nudge.get(), 1);
  if (delivery_.joinable()) {
    delivery_.join();
  } else {
    deliver(nullptr);
  }
  for (Drainer& drainer : drainers_) drainer.thread.join();
  return delivered_;
}

void Drain::serve(size_t index) {
  ::pthread_setname_np(::pthread_self(), "sonde-drain");
  ask_to_run_promptly();
  for (bool is_last = false; !is_last;) {
    wait_for_records(drainers_[index]);
    is_last = stopping_;
    pass(index);
  }
  queue_.close_drainer();
}

void Drain::wait_for_records(Drainer& drainer) {
  std::vector<pollfd> watched;
  watched.reserve(drainer.rings.size() + 2);
  for (const Ring* ring : drainer.rings) watched.push_back({.fd = ring->event_to_poll(), .events = POLLIN});
  watched.insert(watched.end(), {{drainer.hurry_fd, POLLIN}, {drainer.nudge.get(), POLLIN}});
  ::poll(watched.data(), watched.size(), static_cast<int>(interval_.count()));

  for (const pollfd& wake : std::span(watched).last(2)) {
    if (eventfd_t count = 0; wake.revents) ::eventfd_read(wake.fd, &count);
  }
  for (size_t i = 0; i < drainer.rings.size(); ++i) {
    if (!(watched[i].revents & (POLLHUP | POLLERR))) continue;
    Ring& ring = *drainer.rings[i];
    ring.drop_polled_event();
    if (ring.event_to_poll() < 0 && --live_rings_ == 0) ::eventfd_write(ended_.get(), 1);
  }
}

void Drain::pass(size_t index) {
  const uint64_t round = queue_.begin_pass();
  const std::vector<Ring*>& rings = drainers_[index].rings;
  size_t expected = 0;
  for (const Ring* ring : rings) expected += ring->unread_bytes();
  Bytes records;
  records.reserve(expected);
  for (Ring* ring : rings) ring->drain(events_, records);
  for (const RecordSource& source : index == 0 ? std::span(sources_) : std::span<RecordSource>())
    source(records, queue_.is_nearly_empty());
  // The pool counts bytes in use, so a chunk whose stack copies were trimmed must not hold on to the rest.
  if (records.size() < records.capacity() / 2) records.shrink_to_fit();

  if (!queue_.end_pass(index, round, records.empty() ? nullptr : std::make_shared<const Bytes>(std::move(records)))) {
    return;
  }
  // Idle drainers would hold up the round, and with it all that waits for records to be in order.
  for (size_t other = 0; other < drainers_.size(); ++other) {
    if (other != index) ::eventfd_write(drainers_[other].nudge.get(), 1);
  }
}

// Without a sink, or after its failure, the records are dropped so that the drainers can go on.
void Drain::deliver(stream::RecordSink* sink) {
  while (const auto item = queue_.take()) {
    if (!sink || !delivered_) continue;
    if (item->chunk) delivered_ = sink->write(item->chunk);
    if (delivered_ && item->ends_round) delivered_ = sink->end_round(item->backlog);
    if (!delivered_) ::eventfd_write(failed_.get(), 1);
  }
}

uint64_t RoundQueue::begin_pass() {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return bytes_ < bound_; });
  return round_;
}

bool RoundQueue::end_pass(size_t drainer, uint64_t round, stream::Chunk chunk) {
  std::unique_lock lock(mutex_);
  const bool counts = round == round_ && !has_passed_[drainer];
  const bool is_first = counts && std::ranges::count(has_passed_, true) == 0;
  if (counts) has_passed_[drainer] = true;
  const bool ends_round = std::ranges::count(has_passed_, false) == 0;
  if (ends_round) {
    ++round_;
    has_passed_.assign(has_passed_.size(), false);
  }
  if (chunk) bytes_ += chunk->size();
  if (chunk || ends_round) items_.push_back({std::move(chunk), ends_round});
  lock.unlock();
  has_items_.notify_one();
  return is_first && !ends_round;
}

bool RoundQueue::is_nearly_empty() {
  const std::lock_guard lock(mutex_);
  return bytes_ < bound_ / 8;
}

void RoundQueue::close_drainer() {
  const std::lock_guard lock(mutex_);
  --open_drainers_;
  has_items_.notify_one();
}

std::optional<RoundQueue::Item> RoundQueue::take() {
  std::unique_lock lock(mutex_);
  has_items_.wait(lock, [this] { return !items_.empty() || open_drainers_ == 0; });
  if (items_.empty()) return std::nullopt;
  Item item = std::move(items_.front());
  items_.pop_front();
  if (item.chunk) bytes_ -= item.chunk->size();
  item.backlog = std::min(1.0, static_cast<double>(bytes_) / static_cast<double>(bound_));
  has_room_.notify_all();
  return item;
}

}  // namespace sonde::capture
