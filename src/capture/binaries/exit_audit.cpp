#include "capture/binaries/exit_audit.h"

#include <cerrno>
#include <csignal>

namespace sonde::capture {
namespace {

constexpr std::chrono::seconds audit_interval(1);
constexpr uint32_t looks_after_exit = 2;
constexpr uint32_t looks_for_late_exit = 5;

}  // namespace

void ExitAudit::note(const perfdata::SideBand& record, uint64_t time) {
  latest_time_ = std::max(latest_time_, time);
  const auto watch = [this](int32_t pid, int32_t tid) -> Watched& {
    Watched& thread = threads_[tid];
    thread.pid = pid;
    thread.looks_since_end = 0;
    return thread;
  };
  if (const auto* task = std::get_if<perfdata::TaskRecord>(&record)) {
    Watched& thread = watch(task->pid, task->tid);
    if (task->is_exit) thread.exited = std::max(thread.exited.value_or(0), time);
    if (!task->is_exit) thread.born = std::max(thread.born, time);
  } else if (const auto* comm = std::get_if<perfdata::CommRecord>(&record)) {
    Watched& thread = watch(comm->pid, comm->tid);
    if (comm->is_exec) thread.born = std::max(thread.born, time);  // Another thread may have taken the leader's id.
  } else if (const auto* mmap = std::get_if<perfdata::MmapRecord>(&record)) {
    watch(mmap->pid, mmap->tid);
  }
}

ExitAudit::Findings ExitAudit::look() {
  Findings findings;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return findings;
  next_look_ = now + audit_interval;
  absl::erase_if(threads_, [&](auto& entry) {
    auto& [tid, thread] = entry;
    if (tid <= 0) return true;
    const bool has_exited = thread.exited >= thread.born;
    if (!has_exited && (::kill(tid, 0) == 0 || errno != ESRCH)) return false;
    ++thread.looks_since_end;
    if (thread.looks_since_end < (has_exited ? looks_after_exit : looks_for_late_exit)) return false;
    if (!has_exited) findings.unreported.push_back({true, thread.pid, thread.pid, tid, thread.pid, latest_time_});
    if (tid == thread.pid) findings.ended_processes.push_back(tid);
    return true;
  });
  return findings;
}

}  // namespace sonde::capture
