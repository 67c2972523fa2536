// The Tracer's way through the records. tracer_calls.cpp has the life of a system call.
#include "features/trace/tracer.h"

#include <algorithm>

namespace sonde::features {

Tracer::Tracer(TraceSettings settings, std::vector<EventRole> roles, const tracepoints::SyscallTable& table,
               const tracepoints::Formats& formats, resolve::Recording& recording, Output& out)
    : settings_(std::move(settings)),
      roles_(std::move(roles)),
      table_(table),
      recording_(recording),
      events_(recording.metadata().events),
      out_(out),
      lines_(settings_.style, table, formats, ids_, recording.machine(), recording.frames()),
      expects_copies_(std::ranges::count(roles_, EventRole::Kind::copy, &EventRole::kind) > 0),
      shows_fields_(
          std::ranges::any_of(roles_, [](const EventRole& role) { return role.has_lines && role.tracepoint; })),
      windows_(recording.worker_count()),
      lines_left_(settings_.max_lines) {
  for (EventRole& role : roles_) {
    const bool decodes = role.tracepoint && !settings_.style.uses_print_formats;
    call_events_.push_back(decodes ? CallEvent::of(*role.tracepoint, table) : std::nullopt);
    if (settings_.sums_runtime && role.tracepoint && role.tracepoint->name == "sched:sched_stat_runtime")
      role = {EventRole::Kind::runtime, false, role.tracepoint, nullptr, role.tracepoint->field("runtime")};
  }
}

// Workers put windows in order side by side, but each line depends on all before it.
resolve::Pass Tracer::pass() {
  return {.take = [this](resolve::Records records, resolve::Worker& worker) { windows_[worker.index] = records; },
          .finish_in_order =
              [this](resolve::Worker& worker) {
                take(windows_[worker.index], worker);
                return !is_done();
              }};
}

void Tracer::take(resolve::Records records, resolve::Worker& worker) {
  for (const perfdata::OrderedRecord& record : records) {
    if (lines_left_ == 0) break;
    if (record.record.type() != perfdata::RecordType::sample) [[unlikely]]
      take_side_band(record);
    worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
      take_sample(event, sample, record.order, worker.resolver);
    });
  }
  write_lines();
}

void Tracer::write_lines() {
  out_.write(lines_.text().view());
  lines_.text().clear();
}

void Tracer::take_side_band(const perfdata::OrderedRecord& record) {
  const auto decoded =
      perfdata::decode_side_band(record.record, events_.layout(record.event < events_.size() ? record.event : 0));
  if (!decoded) return;
  if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded)) take_task(*task);
  if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded); comm && comm->is_exec) {
    if (const auto found = files_.find(comm->pid); found != files_.end()) found->second.exec();
  }
  // Every program gets a vDSO, near the top of the addresses that it has.
  if (const auto* mmap = std::get_if<perfdata::MmapRecord>(&*decoded); mmap && mmap->path == "[vdso]") {
    narrow_processes_.erase(mmap->pid);
    if (mmap->start <= UINT32_MAX) narrow_processes_.insert(mmap->pid);
  }
  if (const auto* lost = std::get_if<perfdata::LostRecord>(&*decoded)) {
    (lost->samples_only ? lost_by_counters_ : lost_in_stream_) += lost->count;
    if (!lost->samples_only) take_loss(lost->count);
  }
}

void Tracer::take_task(const perfdata::TaskRecord& task) {
  if (task.already_ran) return;
  if (const auto found = threads_.find(task.tid); found != threads_.end()) {
    give_up_call(found->second);
    threads_.erase(found);
    callers_since_loss_.erase(task.tid);
  }
  if (task.tid != task.pid) return;
  files_.erase(task.pid);
  if (task.is_exit) return;
  narrow_processes_.erase(task.pid);
  if (narrow_processes_.contains(task.parent_pid)) narrow_processes_.insert(task.pid);
  if (const auto parent = files_.find(task.parent_pid); parent != files_.end()) {
    OpenFiles inherited = parent->second;
    files_.emplace(task.pid, std::move(inherited));
  }
}

// The next exit of a thread may belong to an entry that is gone, and any descriptor may have changed.
void Tracer::take_loss(uint64_t count) {
  std::vector<Thread*> busy;
  for (const int32_t key : std::exchange(callers_since_loss_, {})) {
    Thread& thread = threads_[key];
    thread.has_called_since_loss = false;
    if (thread.state != Thread::State::idle) busy.push_back(&thread);
  }
  std::ranges::sort(busy, {},
                    [](const Thread* thread) { return std::pair(thread->call.entry_time, thread->owner.tid); });
  for (Thread* thread : busy) give_up_call(*thread);
  files_.clear();
  if (settings_.shows_lines && count > 0) lines_.add_loss(count);
}

void Tracer::take_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment,
                         resolve::Resolver& resolver) {
  using Kind = EventRole::Kind;
  ++samples_;
  const EventRole& role = roles_[event];
  if (role.kind == Kind::ignored) return;
  if (role.kind == Kind::copy) {
    if (const auto found = threads_.find(sample.tid); found != threads_.end()) take_copy(found->second, sample.raw);
    return;
  }
  int32_t key = sample.tid;
  // Only the fields of events that are shown name other threads.
  if (role.tracepoint && role.tracepoint->task && (shows_fields_ || sample.tid == 0)) {
    const auto machine_id = static_cast<int32_t>(role.tracepoint->task->number(sample.raw).value_or(0) & INT32_MAX);
    ids_.learn(machine_id, sample.tid, sample.time);
    if (sample.tid == 0) key = -machine_id;
  }
  Thread& thread = threads_[key];
  thread.key = key;
  if (thread.state == Thread::State::awaits_copies) end_call(thread);
  if (!thread.owner.name) thread.is_shown = is_shown(sample);
  thread.pid = sample.pid;
  thread.owner = {sample.tid, resolver.enter(sample.pid, sample.tid, moment).name, moment};
  if (key != sample.tid) {
    static const std::string outsider = "[outside]";
    thread.owner = {key, &outsider, moment};
  }
  thread.owner.cpu = sample.cpu;
  if (settings_.summary.unit == SummaryStyle::Unit::cgroup)
    thread.cgroup = recording_.machine().cgroup_path(sample.cgroup);

  if (role.kind == Kind::entry) {
    enter(thread, role, sample);
    keep_stack(thread, event, sample, resolver);
    if (thread.state == Thread::State::in_call && thread.call.syscall->outcome == tracepoints::Outcome::never) {
      end_call(thread);
    }
  } else if (role.kind == Kind::exit) {
    leave(thread, role, sample);
    if (thread.stack.empty()) keep_stack(thread, event, sample, resolver);
    if (thread.state == Thread::State::awaits_copies && thread.awaited == 0) end_call(thread);
  } else if (role.kind == Kind::probed_path || role.kind == Kind::exec_path) {
    take_path(thread, role, sample.raw);
  } else if (role.kind == Kind::runtime && role.value && thread.is_shown) {
    if (ThreadTotals* totals = count_event(thread)) totals->runtime += role.value->number(sample.raw).value_or(0);
  }
  if (role.has_lines && thread.is_shown) take_other(thread, event, sample, resolver);
}

bool Tracer::is_shown(const perfdata::Sample& sample) const {
  if (settings_.hidden_tasks.contains(sample.pid) || settings_.hidden_tasks.contains(sample.tid)) return false;
  return settings_.shown_processes.contains(sample.pid) || settings_.shown_threads.contains(sample.tid) ||
         (settings_.shown_processes.empty() && settings_.shown_threads.empty());
}

void Tracer::take_other(Thread& thread, uint32_t event, const perfdata::Sample& sample, resolve::Resolver& resolver) {
  const EventRole& role = roles_[event];
  const bool is_major = role.kind == EventRole::Kind::major_fault;
  const bool is_fault = is_major || role.kind == EventRole::Kind::minor_fault;
  if (ThreadTotals* totals = count_event(thread); totals && is_fault) {
    ++(is_major ? totals->major_faults : totals->minor_faults);
  }
  if (!settings_.shows_lines || lines_left_ == 0) return;
  const perfdata::Attr& attr = events_[event].attr;
  const bool has_stack = attr.samples(perfdata::sample_field::callchain);
  if (has_stack && settings_.min_frames > 0 && resolver.stack(sample, attr).frames.size() < settings_.min_frames)
    return;
  if (is_fault) {
    lines_.add_fault(thread.owner, is_major, sample, resolver);
  } else {
    interrupt_latest_call();
    if (!print_call_event(thread, event, sample.raw))
      lines_.add_event(thread.owner, events_[event].name, role.tracepoint, sample.raw);
  }
  if (has_stack) lines_.add_stack(resolver.stack(sample, attr, settings_.max_frames).frames, settings_.max_frames);
  --lines_left_;
}

bool Tracer::print_call_event(Thread& thread, uint32_t event, ByteSpan raw) {
  if (!call_events_[event] || !call_events_[event]->read(raw, event_call_)) return false;
  const OpenFiles* files = files_of(thread);
  if (files && event_call_.syscall->outcome == tracepoints::Outcome::closed) {
    // The call's own entry may have come first, and taken the descriptor away.
    const bool has_entered = thread.state == Thread::State::in_call && thread.call.syscall == event_call_.syscall;
    event_call_.closed_file = has_entered ? std::string_view(thread.call.closed_file)
                                          : files->name_of(static_cast<int>(event_call_.arguments[0]));
  }
  lines_.add_call_event(thread.owner, events_[event].name, event_call_, files);
  return true;
}

// Null unless there will be a summary.
ThreadTotals* Tracer::count_event(Thread& thread) {
  lines_.note_time(thread.owner.moment.time);
  if (!settings_.shows_summary) return nullptr;
  if (!thread.totals || thread.totals->cgroup != thread.cgroup)
    thread.totals = &totals_.emplace_back(ThreadTotals{.tid = thread.owner.tid, .cgroup = thread.cgroup});
  if (thread.totals->name != *thread.owner.name) thread.totals->name = *thread.owner.name;
  ++thread.totals->events;
  return thread.totals;
}

void Tracer::finish() {
  take_loss(lost() - lost_in_stream_);
  write_lines();
  if (!settings_.shows_summary) return;
  std::vector<const ThreadTotals*> threads;
  threads.reserve(totals_.size());
  for (const ThreadTotals& totals : totals_) threads.push_back(&totals);
  print_trace_summary(out_, std::move(threads), settings_.summary);
}

}  // namespace sonde::features
