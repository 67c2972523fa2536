// Interrupts, softirqs and work items, from when each is asked for until it is done.
#pragma once
#include <deque>

#include "profile/tracepoint_pass.h"

namespace sonde::features {

enum class WorkKind { irq, softirq, workqueue, sched };

std::vector<std::string> work_tracepoints(WorkKind kind);

// One handler on one CPU.
struct KernelWork {
  size_t index = 0;  // From 0 up, in the order in which they first ran.
  WorkKind kind = WorkKind::irq;
  uint32_t cpu = 0;
  std::string name;   // Such as "TIMER".
  std::string label;  // Such as "(s)TIMER:1".
};

struct WorkRun {
  const KernelWork& work;
  std::optional<uint64_t> raised;
  uint64_t start = 0, end = 0;
  const profile::TracepointHit& hit;  // That of the end.
};

class WorkFinder {
 public:
  WorkFinder(profile::TracepointPass& pass, std::function<void(const WorkRun&)> take)
      : pass_(pass), take_(std::move(take)) {}

  // False if the recording has none of their events.
  bool listen(std::span<const WorkKind> kinds);
  const std::deque<KernelWork>& works() const { return works_; }

 private:
  using Key =
      std::tuple<WorkKind, uint32_t, uint64_t, uint64_t>;  // With the CPU, the number or item, and its function.
  struct Begun {
    const KernelWork* work = nullptr;
    std::optional<uint64_t> raised;
    uint64_t start = 0;
  };
  using Pending = std::tuple<WorkKind, uint32_t, uint64_t>;

  static Pending pending(WorkKind kind, const profile::TracepointHit& hit);
  void begin(WorkKind kind, const profile::TracepointHit& hit);
  void end(WorkKind kind, const profile::TracepointHit& hit);
  KernelWork describe(WorkKind kind, const profile::TracepointHit& hit) const;

  profile::TracepointPass& pass_;
  std::function<void(const WorkRun&)> take_;
  std::vector<std::pair<uint64_t, std::string>> softirq_names_;
  std::deque<KernelWork> works_;
  absl::flat_hash_map<Key, const KernelWork*> by_key_;
  absl::flat_hash_map<Pending, uint64_t> raised_;
  absl::flat_hash_map<Pending, Begun> begun_;
};

}  // namespace sonde::features
