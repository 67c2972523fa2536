// The scheduler's tracepoints, as a story about tasks.
#pragma once
#include <deque>

#include "profile/namespace_ids.h"
#include "resolve/recording.h"
#include "tracepoints/formats.h"

namespace sonde::features {

// One thread from birth to death. A thread id that is used again is another task. All idle threads are one.
struct SchedTask {
  uint32_t index = 0;  // From 0 up, in the order of first mention.
  int32_t tid = 0;     // In the recorder's pid namespace. A task with no known id there has the machine's, negated.
  int32_t pid = perfdata::no_task;
  int32_t parent_tid = perfdata::no_task;
  std::string name;  // Printable. It changes as the story goes on.
  bool is_named = false;
  bool is_described = false;  // By records of its own, which a task that was not chosen lacks.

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
  std::string_view next_name;    // As the kernel has it, not printable.
  std::optional<uint64_t> came;  // When the task that leaves got the CPU, if the recording tells.
  std::span<const resolve::FrameId> stack;
};

class SchedListener {
 public:
  virtual ~SchedListener() = default;
  virtual void switched(const SchedSwitch& event) = 0;
  // The subject got the CPU in a switch that was not recorded, as when only chosen tasks were. If the time had to be
  // worked out, this is told late, just before the task leaves again.
  virtual void arrived(const SchedEvent&, bool /*is_late*/) {}
  // Events before that time are missing, so no wait that began before it is known to have lasted.
  virtual void lost(uint64_t /*time*/) {}
  virtual void woke(const SchedEvent&) {}
  virtual void migrated(const SchedEvent&, int32_t /*from*/, int32_t /*to*/) {}
  virtual void ran(const SchedEvent&, uint64_t /*nanoseconds*/) {}
  virtual bool wants_more() const { return true; }
};

class SchedReader {
 public:
  static constexpr uint32_t max_cpus = 8192;

  // Fails unless the recording has switches.
  static Result<SchedReader> open(resolve::Recording& recording, Notes& notes);

  bool has_stacks() const { return has_stacks_; }
  // Switches come with at most that many frames.
  Result<> read(SchedListener& listener, size_t max_frames = 0);

  const std::deque<SchedTask>& tasks() const { return tasks_; }
  // Only chosen tasks were recorded, so the others and idle CPUs are seen only where they meet those.
  bool follows_chosen_tasks() const {
    // Without records of their arrivals, it shows in how many switches do not follow on from the last.
    return has_task_switches_ ||
           (!has_seen_idle_leave_ && broken_switches_ > 0 && (has_idle_gaps_ || broken_switches_ > switches_ / 8));
  }
  // Those whose task was not the one last switched in, although all tasks were recorded.
  uint64_t broken_switches() const { return follows_chosen_tasks() ? 0 : broken_switches_; }

 private:
  enum class Kind { other, context_switch, wakeup, migration, runtime, name, fork, arrival, loss };

  struct Layout {
    Kind kind = Kind::other;
    tracepoints::Field tid, name;      // Of the subject.
    tracepoints::Field first, second;  // A switch's state and priority, a migration's CPUs, or the time that was run.
    std::optional<tracepoints::Field> running_tid;
    tracepoints::Field previous_name;
  };

  // A record, apart from the memory that it was read from.
  struct Step {
    Kind kind = Kind::other;
    perfdata::Origin origin;
    std::optional<int32_t> running_tid;  // The machine's id.
    int32_t tid = 0;                     // The machine's id of a tracepoint's subject, or a fork's parent.
    uint64_t first = 0, second = 0;      // As in Layout. For a fork, whether the child already ran.
    std::string name, previous_name;
    std::vector<resolve::FrameId> stack;
  };

  struct Cpu {
    const SchedTask* task = nullptr;  // Null after a loss.
    uint64_t since = 0;
  };
  struct Absence {
    uint64_t left = 0;
    std::optional<uint64_t> back;  // By the first time that the scheduler has charged it since.
  };

  explicit SchedReader(resolve::Recording& recording) : recording_(&recording) {}
  static std::optional<Layout> layout_of(const tracepoints::Tracepoint& tracepoint);
  void take_side_band(const perfdata::OrderedRecord& record);
  void take_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Resolver& resolver);
  void take(Step&& step);
  void tell(const Step& step);
  void tell_tracepoint(const Step& step);
  void tell_switch(const Step& step, const SchedEvent& event);
  void tell_arrival(const perfdata::Origin& origin);
  Cpu& cpu_at(uint32_t number);
  int32_t own_id(int32_t machine_id, uint64_t time) const;
  SchedTask& task(int32_t tid, std::string_view name = {});

  resolve::Recording* recording_;
  SchedListener* listener_ = nullptr;
  size_t max_frames_ = 0;
  std::vector<Layout> layouts_;  // By event.
  std::string state_letters_;    // By bit.
  bool has_stacks_ = false;
  profile::NamespaceIds ids_;
  std::deque<Step> held_;
  std::deque<SchedTask> tasks_;
  absl::flat_hash_map<int32_t, uint32_t> by_tid_;
  std::vector<Cpu> cpus_;
  ByTask<Absence> absences_;
  uint64_t switches_ = 0, broken_switches_ = 0;
  bool has_task_switches_ = false, has_seen_idle_leave_ = false, has_idle_gaps_ = false;
};

}  // namespace sonde::features
