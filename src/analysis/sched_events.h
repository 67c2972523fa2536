// The scheduler's tracepoints, as a story about tasks.
#pragma once
#include <deque>

#include "resolve/recording.h"
#include "tracepoints/formats.h"

namespace sonde::analysis {

// One thread from birth to death. A thread id that is used again is another task. All idle threads are one.
struct SchedTask {
  uint32_t index = 0;  // From 0 up, in the order of first mention.
  int32_t tid = 0;
  int32_t pid = perfdata::no_task;
  int32_t parent_tid = perfdata::no_task;
  std::string name;  // Printable. It changes as the story goes on.
  bool is_named = false;

  bool is_idle() const { return tid == 0; }
};

// A value for each task.
template <typename T>
class ByTask {
 public:
  T& operator[](const SchedTask& task) {
    if (task.index >= values_.size()) values_.resize(task.index + 1);
    return values_[task.index];
  }
  const std::deque<T>& all() const { return values_; }

 private:
  std::deque<T> values_;
};

struct SchedEvent {
  uint64_t time;
  uint32_t cpu;
  const SchedTask& running;  // For a switch, the task that leaves the CPU.
  const SchedTask& subject;  // The one that comes, wakes, moves or has run.
};

struct SchedSwitch : SchedEvent {
  char state;  // Of the task that leaves: R if it could have run on, S, D and so on.
  int32_t priority;
  std::string_view next_name;  // As the kernel has it, not printable.
  std::span<const resolve::FrameId> stack;
};

class SchedListener {
 public:
  virtual ~SchedListener() = default;
  virtual void switched(const SchedSwitch& event) = 0;
  virtual void woke(const SchedEvent&) {}
  virtual void migrated(const SchedEvent&, int32_t /*from*/, int32_t /*to*/) {}
  virtual void ran(const SchedEvent&, uint64_t /*nanoseconds*/) {}
  virtual bool wants_more() const { return true; }
};

class SchedReader {
 public:
  static constexpr uint32_t most_cpus = 8192;

  // Fails unless the recording has switches.
  static Result<SchedReader> open(resolve::Recording& recording, Notes& notes);

  bool has_stacks() const { return has_stacks_; }
  // Switches come with at most that many frames.
  Result<> read(SchedListener& listener, size_t most_frames = 0);

  const std::deque<SchedTask>& tasks() const { return tasks_; }
  uint64_t broken_switches() const { return broken_switches_; }  // Those whose task was not the one last switched in.

 private:
  struct Layout {
    enum class Kind { other, context_switch, wakeup, migration, runtime } kind = Kind::other;
    tracepoints::Field tid, name;      // Of the subject.
    tracepoints::Field first, second;  // A switch's state and priority, a migration's CPUs, or the time that was run.
    tracepoints::Field previous_tid, previous_name;
  };

  explicit SchedReader(resolve::Recording& recording) : recording_(&recording) {}
  static std::optional<Layout> layout_of(const tracepoints::Tracepoint& tracepoint);
  void learn(const perfdata::OrderedRecord& record);
  void tell(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Resolver& resolver);
  SchedTask& task(int32_t tid, std::string_view name = {});

  resolve::Recording* recording_;
  SchedListener* listener_ = nullptr;
  size_t most_frames_ = 0;
  std::vector<Layout> layouts_;  // By event.
  std::string state_letters_;    // By bit.
  bool has_stacks_ = false;
  std::deque<SchedTask> tasks_;
  absl::flat_hash_map<int32_t, uint32_t> by_tid_;
  std::vector<const SchedTask*> on_cpu_;
  uint64_t broken_switches_ = 0;
};

}  // namespace sonde::analysis
