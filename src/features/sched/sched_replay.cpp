// `sched replay`: threads that run, sleep and wake each other as the recorded tasks did.
#include <pthread.h>

#include <barrier>
#include <semaphore>
#include <thread>

#include <fmt/format.h>

#include "base/text.h"
#include "command/dump.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "features/sched/sched_events.h"

namespace sonde::features {
namespace {

struct ReplayStep {
  enum class Kind { run, sleep, wake } kind;
  uint64_t amount = 0;  // Nanoseconds, or the task to wake. For a sleep, 1 if a replayed task ends it.
};

struct ReplayedTask {
  std::vector<ReplayStep> steps;
  std::optional<uint64_t> running_since;
  std::optional<size_t> sleep;  // The step, while nothing has woken it.
};

// Each wakeup ends a sleep that came before it in the recording, so the replay cannot deadlock.
class ReplayScript : public SchedListener {
 public:
  void switched(const SchedSwitch& event) override {
    ReplayedTask& leaving = tasks[event.running];
    if (!leaving.running_since) leaving.running_since = event.came;
    if (!event.running.is_idle()) {
      run_until(leaving, event.time);
      if (event.state != 'R') {
        leaving.sleep = leaving.steps.size();
        leaving.steps.push_back({ReplayStep::Kind::sleep});
      }
    }
    leaving.running_since.reset();
    tasks[event.subject].running_since = event.time;
    tasks[event.subject].sleep.reset();
  }

  void woke(const SchedEvent& event) override {
    const std::optional<size_t> sleep = std::exchange(tasks[event.subject].sleep, std::nullopt);
    if (!sleep || event.running.is_idle() || event.running.index == event.subject.index) return;
    tasks[event.subject].steps[*sleep].amount = 1;
    run_until(tasks[event.running], event.time);
    tasks[event.running].steps.push_back({ReplayStep::Kind::wake, event.subject.index});
  }

  ByTask<ReplayedTask> tasks;

 private:
  static void run_until(ReplayedTask& task, uint64_t time) {
    if (!task.running_since || time <= *task.running_since) return;
    task.steps.push_back({ReplayStep::Kind::run, time - *task.running_since});
    task.running_since = time;
  }
};

uint64_t replay_clock(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

class Replay {
 public:
  Replay(const std::deque<ReplayedTask>& tasks, const std::deque<SchedTask>& names, size_t threads)
      : wakeups_(tasks.size()), turn_(static_cast<ptrdiff_t>(threads + 1)) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      if (tasks[task].steps.empty()) continue;
      try {
        threads_.emplace_back(
            [this, task, &steps = tasks[task].steps, &name = names[task].name] { act(task, steps, name); });
      } catch (const std::system_error& error) {
        failure_ = error.code().value();
        turn_.arrive_and_drop();
      }
    }
  }
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() {
    is_over_ = true;
    turn_.arrive_and_wait();
  }

  Result<> run_once() {
    if (failure_ != 0) return fail_errno("cannot start a thread for each task", failure_, "raise ulimit -u");
    turn_.arrive_and_wait();
    turn_.arrive_and_wait();
    return {};
  }

 private:
  struct Wakeups {
    std::counting_semaphore<> count{0};
  };

  void act(size_t task, std::span<const ReplayStep> steps, const std::string& name) {
    ::pthread_setname_np(::pthread_self(), (":" + name).substr(0, 15).c_str());
    for (turn_.arrive_and_wait(); !is_over_; turn_.arrive_and_wait()) {
      // The recorded runs include the cost of sleeping and waking, so here that counts towards them too.
      uint64_t due = replay_clock(CLOCK_THREAD_CPUTIME_ID);
      for (const ReplayStep& step : steps) {
        if (step.kind == ReplayStep::Kind::wake) wakeups_[step.amount].count.release();
        if (step.kind == ReplayStep::Kind::sleep && step.amount != 0) wakeups_[task].count.acquire();
        if (step.kind != ReplayStep::Kind::run) continue;
        for (due += step.amount; replay_clock(CLOCK_THREAD_CPUTIME_ID) < due;) continue;
      }
      turn_.arrive_and_wait();
    }
  }

  std::deque<Wakeups> wakeups_;
  std::barrier<> turn_;
  std::atomic<bool> is_over_ = false;
  int failure_ = 0;
  std::vector<std::jthread> threads_;
};

class SchedReplay : public Command {
 public:
  cli::OptionTable options() override {
    return input_.table() +
           cli::OptionTable{{'r', "repeat=N", &repeats_, "Replay this often; 10 by default, and 0 for ever"},
                            command::dump_option(&dumps_)};
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    constexpr size_t most_threads = 10'000;
    if (dumps_) return command::dump_recording(input_, context).map([] { return Exit(); });
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    SchedReader reader = SONDE_TRY(SchedReader::open(*recording, context.notes));
    ReplayScript script;
    SONDE_TRY(reader.read(script));
    command::note_gaps(*recording, context.notes);
    const size_t threads = describe(script.tasks.all(), reader.tasks(), context.out);
    if (threads > most_threads)
      return fail(fmt::format("cannot replay {} tasks", threads), fmt::format("the limit is {}", most_threads));

    Replay replay(script.tasks.all(), reader.tasks(), threads);
    double all_time = 0, all_cpu = 0;
    for (uint64_t count = 1; (repeats_ == 0 || count <= repeats_) && context.out.flush(); ++count) {
      const uint64_t start = replay_clock(CLOCK_MONOTONIC), cpu_before = replay_clock(CLOCK_PROCESS_CPUTIME_ID);
      SONDE_TRY(replay.run_once());
      const double time = static_cast<double>(replay_clock(CLOCK_MONOTONIC) - start) / 1e6;
      const double cpu = static_cast<double>(replay_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before) / 1e6;
      all_time += time;
      all_cpu += cpu;
      context.out.print("#{:<3}: {:.3f}, ravg: {:.2f}, cpu: {:.2f} / {:.2f}\n", count, time,
                        all_time / static_cast<double>(count), cpu, all_cpu / static_cast<double>(count));
    }
    return {};
  }

 private:
  // Returns how many have anything to do.
  static size_t describe(const std::deque<ReplayedTask>& tasks, const std::deque<SchedTask>& names, Output& out) {
    std::array<uint64_t, 3> counts{};
    std::string lines;
    size_t threads = 0;
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const ReplayStep& step : tasks[task].steps) ++counts[static_cast<size_t>(step.kind)];
      if (tasks[task].steps.empty()) continue;
      lines += fmt::format("task {:6} ({:>20}:{:10}), nr_events: {}\n", threads++, names[task].name, names[task].tid,
                           tasks[task].steps.size());
    }
    out.print("nr_run_events:        {}\nnr_sleep_events:      {}\nnr_wakeup_events:     {}\n{}{:-<60}\n", counts[0],
              counts[1], counts[2], lines, "");
    return threads;
  }

  command::InputOptions input_;
  uint32_t repeats_ = 10;
  bool dumps_ = false;
};

}  // namespace

extern const CommandInfo sched_replay_command{"sched replay", "", "Load this machine as the recorded tasks did",
                                              make_command<SchedReplay>};

}  // namespace sonde::features
