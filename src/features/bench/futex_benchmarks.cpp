// The kernel's side of contended locks and condition variables.
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fmt/format.h>

#include "features/bench/benchmark.h"
#include "features/bench/crew.h"

namespace sonde::features {
namespace {

class FutexBenchmark : public Benchmark {
 public:
  cli::OptionTable options() final {
    return cli::OptionTable{
               {'t', "threads=N", bench_count(&threads, most_bench_threads), "One for each CPU by default"},
               {'S', "shared", &is_shared_, "Use futexes that processes could share"},
               {'s', "silent", &is_silent, "Print only the mean"},
               {'m', "mlockall", &locks_memory_, "Lock all memory first"},
               {'b', "buckets=N", &buckets_, "The size of this process's futex table; 0 is the machine's table"}} +
           own_options();
  }

  Result<> run(const BenchRun& run) final {
    constexpr int futex_hash = 78, set_slots = 1, get_slots = 2;
    if (locks_memory_ && ::mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
      return fail_errno("cannot lock the memory", errno, "raise ulimit -l");
    if (buckets_ && ::prctl(futex_hash, set_slots, *buckets_, 0, 0) != 0)
      return fail_errno("cannot size the futex table", errno, "give a power of two, on Linux 6.17 or later");
    SONDE_TRY(measure(run));
    const int slots = ::prctl(futex_hash, get_slots, 0, 0, 0);
    run.out.print("Futex hashing: {}\n", slots <= 0 ? "global hash"
                                         : buckets_ ? fmt::format("{} hash buckets", slots)
                                                    : fmt::format("auto resized to {} buckets", slots));
    return {};
  }

 protected:
  virtual cli::OptionTable own_options() = 0;
  virtual Result<> measure(const BenchRun& run) = 0;

  long futex(uint32_t& word, int operation, uint32_t value = 0, unsigned long limit = 0,
             uint32_t* other = nullptr) const {
    return ::syscall(SYS_futex, &word, operation | (is_shared_ ? 0 : FUTEX_PRIVATE_FLAG), value, limit, other, 0);
  }
  std::string_view sharing() const { return is_shared_ ? "shared" : "private"; }
  static void announce(const BenchRun& run, std::string_view plan) {
    run.out.print("Run summary [PID {}]: {}.\n\n", ::getpid(), plan);
    (void)run.out.flush();  // A failure sticks, and is reported in the end.
  }

  uint32_t threads = allowed_cpus().size();
  bool is_silent = false;

 private:
  std::optional<uint32_t> buckets_;
  bool is_shared_ = false, locks_memory_ = false;
};

// Each thread repeats a step for some seconds.
class SteadyFutexBenchmark : public FutexBenchmark {
 protected:
  cli::Option runtime_option() { return {'r', "runtime=SECONDS", bench_count(&seconds), "10 by default"}; }

  // `step` returns how many operations it did, or a negated errno.
  Result<> repeat(const BenchRun& run, const std::function<long(size_t thread)>& step,
                  const std::function<std::string(size_t thread)>& describe) const {
    std::vector<double> rates(threads);
    std::atomic<bool> is_over = false;
    Crew crew;
    for (size_t thread = 0; thread < threads; ++thread) {
      SONDE_TRY(crew.add_pinned([&, thread] {
        long operations = 0, done = 0;
        while (!is_over && (done = step(thread)) > 0) operations += done;
        rates[thread] = static_cast<double>(operations);
        return done < 0 ? static_cast<int>(-done) : 0;
      }));
    }
    const double elapsed = SONDE_TRY(crew.run_for(seconds, is_over));
    for (size_t thread = 0; thread < threads; ++thread) {
      rates[thread] /= elapsed;
      if (!is_silent) run.out.print("{} [ {:.0f} ops/sec ]\n", describe(thread), rates[thread]);
    }
    const BenchMean mean(rates);
    run.out.print("{}Averaged {:.0f} operations/sec (+- {:.2f}%), total secs = {}\n", is_silent ? "" : "\n", mean.value,
                  mean.error_percent, seconds);
    return {};
  }

  uint32_t seconds = 10;
};

// A wait for a value that the futex does not hold only finds and locks its bucket.
class FutexHashBenchmark : public SteadyFutexBenchmark {
  cli::OptionTable own_options() override {
    return {runtime_option(), {'f', "futexes=N", bench_count(&futexes_, 1 << 24), "For each thread; 1024 by default"}};
  }

  Result<> measure(const BenchRun& run) override {
    announce(run, fmt::format("{} threads, each operating on {} [{}] futexes for {} secs", threads, futexes_, sharing(),
                              seconds));
    std::vector<std::vector<uint32_t>> words(threads, std::vector<uint32_t>(futexes_));
    const auto step = [&](size_t thread) -> long {
      for (uint32_t& word : words[thread]) {
        if (futex(word, FUTEX_WAIT, 1) < 0 && errno != EAGAIN) return -errno;
      }
      return futexes_;
    };
    return repeat(run, step, [&](size_t thread) {
      return fmt::format("[thread {:2}] futexes: {} ... {}", thread, fmt::ptr(&words[thread].front()),
                         fmt::ptr(&words[thread].back()));
    });
  }

  uint32_t futexes_ = 1024;
};

class FutexLockBenchmark : public SteadyFutexBenchmark {
  cli::OptionTable own_options() override {
    return {runtime_option(), {'M', "multi", &has_many_, "Give each thread a futex of its own"}};
  }

  Result<> measure(const BenchRun& run) override {
    announce(run, fmt::format("{} threads doing pi lock/unlock pairing for {} secs", threads, seconds));
    std::vector<uint32_t> words(threads);
    const auto word = [&](size_t thread) { return &words[has_many_ ? thread : 0]; };
    const auto step = [&](size_t thread) -> long {
      if (futex(*word(thread), FUTEX_LOCK_PI) != 0) return -errno;
      ::usleep(1);  // The others get to queue up.
      return futex(*word(thread), FUTEX_UNLOCK_PI) == 0 ? 1 : -errno;
    };
    return repeat(run, step, [&](size_t thread) {
      return fmt::format("[thread {:3}] futex: {}", thread, fmt::ptr(word(thread)));
    });
  }

  bool has_many_ = false;
};

// Threads go to sleep on a futex, and moving them off it is timed.
class BurstFutexBenchmark : public FutexBenchmark {
 protected:
  struct Timing {
    double milliseconds = 0;
    std::optional<double> error_percent;
  };

  Result<> repeat(const BenchRun& run, std::string_view deed, const std::function<Result<Timing>()>& burst) {
    std::vector<double> times;
    for (uint32_t round = 1; round <= run.repeat; ++round) {
      const Timing timing = SONDE_TRY(with_sleepers(burst));
      times.push_back(timing.milliseconds);
      if (is_silent) continue;
      run.out.print("[Run {}]: {} in {:.4f} ms{}\n", round, deed, timing.milliseconds,
                    timing.error_percent ? fmt::format(" (+-{:.2f}%)", *timing.error_percent) : "");
    }
    const BenchMean mean(times);
    run.out.print("{} in {:.4f} ms (+-{:.2f}%)\n", deed, mean.value, mean.error_percent);
    return {};
  }

  // `move` returns how many it moved. On a busy machine some have yet to fall asleep, and so this waits for them.
  static int move_all(uint32_t count, const std::function<long(uint32_t left)>& move) {
    for (long left = count; left > 0;) {
      const long moved = move(left);
      if (moved < 0) return errno;
      if (moved == 0) std::this_thread::yield();
      left -= moved;
    }
    return 0;
  }

  Result<Timing> time_moving_all(const std::function<long(uint32_t left)>& move) const {
    const Stopwatch watch;
    if (const int error = move_all(threads, move)) return fail_errno("a futex operation has failed", error);
    return Timing{watch.seconds() * 1e3};
  }

  uint32_t first = 0, second = 0;
  bool inherits_priority = false;

 private:
  int sleep() {
    const int operation = inherits_priority ? FUTEX_WAIT_REQUEUE_PI : FUTEX_WAIT;
    while (futex(first, operation, 0, 0, &second) != 0) {
      if (errno != EINTR) return errno == EAGAIN ? 0 : errno;
    }
    return inherits_priority && futex(second, FUTEX_UNLOCK_PI) != 0 ? errno : 0;
  }

  Result<Timing> with_sleepers(const std::function<Result<Timing>()>& burst) {
    Crew sleepers;
    for (uint32_t i = 0; i < threads; ++i) SONDE_TRY(sleepers.add_pinned([this] { return sleep(); }));
    std::atomic_ref<uint32_t>{first}.store(0);
    sleepers.begin();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    Result<Timing> timing = burst();
    // Whatever has happened, none may stay asleep.
    std::atomic_ref<uint32_t>{first}.store(1);
    if (!inherits_priority) {
      for (uint32_t* word : {&first, &second}) futex(*word, FUTEX_WAKE, INT32_MAX);
    }
    SONDE_TRY(sleepers.join());
    return timing;
  }
};

class FutexWakeBenchmark : public BurstFutexBenchmark {
  cli::OptionTable own_options() override {
    return {{'w', "nwakes=N", bench_count(&at_once_), "Wake this many in each call; 1 by default"}};
  }

  Result<> measure(const BenchRun& run) override {
    announce(run, fmt::format("blocking on {} threads (at [{}] futex {}), waking up {} at a time", threads, sharing(),
                              fmt::ptr(&first), at_once_));
    return repeat(run, fmt::format("Wokeup {0} of {0} threads", threads),
                  [&] { return time_moving_all([&](uint32_t) { return futex(first, FUTEX_WAKE, at_once_); }); });
  }

  uint32_t at_once_ = 1;
};

class FutexParallelWakeBenchmark : public BurstFutexBenchmark {
  cli::OptionTable own_options() override {
    return {{'w', "nwakers=N", bench_count(&wakers_), "Wake from this many threads; as many as sleep by default"}};
  }

  Result<> measure(const BenchRun& run) override {
    wakers_ = std::min(wakers_, threads);
    if (threads % wakers_ != 0)
      return fail_usage(fmt::format("cannot share {} threads among {} wakers", threads, wakers_), {},
                        "make -t a multiple of -w");
    const uint32_t share = threads / wakers_;
    announce(run, fmt::format("blocking on {} threads (at [{}] futex {}), {} threads waking up {} at a time", threads,
                              sharing(), fmt::ptr(&first), wakers_, share));
    return repeat(run, fmt::format("Avg per-thread latency (waking {}/{} threads)", share, threads),
                  [&] { return wake(share); });
  }

  Result<Timing> wake(uint32_t share) {
    std::vector<double> times(wakers_);
    Crew crew;
    for (double& time : times) {
      SONDE_TRY(crew.add([&] {
        const Stopwatch watch;
        const int error = move_all(share, [&](uint32_t left) { return futex(first, FUTEX_WAKE, left); });
        time = watch.seconds() * 1e3;
        return error;
      }));
    }
    crew.begin();
    SONDE_TRY(crew.join());
    const BenchMean mean(times);
    return Timing{mean.value, mean.error_percent};
  }

  uint32_t wakers_ = UINT32_MAX;
};

class FutexRequeueBenchmark : public BurstFutexBenchmark {
  cli::OptionTable own_options() override {
    return {{'q', "nrequeue=N", bench_count(&at_once_), "Move this many in each call; 1 by default"},
            {'B', "broadcast", &moves_all_, "Move all in one call"},
            {'p', "pi", &inherits_priority, "Move them to a futex that inherits priorities"}};
  }

  Result<> measure(const BenchRun& run) override {
    at_once_ = moves_all_ ? threads : std::min(at_once_, threads);
    announce(run, fmt::format("Requeuing {} threads (from [{}] {} to {}{}), {} at a time", threads, sharing(),
                              fmt::ptr(&first), inherits_priority ? "PI " : "", fmt::ptr(&second), at_once_));
    const auto move = [&](uint32_t) {
      return futex(first, inherits_priority ? FUTEX_CMP_REQUEUE_PI : FUTEX_CMP_REQUEUE, inherits_priority, at_once_,
                   &second);
    };
    return repeat(run, fmt::format("Requeued {0} of {0} threads", threads), [&] { return time_moving_all(move); });
  }

  uint32_t at_once_ = 1;
  bool moves_all_ = false;
};

}  // namespace

std::span<const BenchmarkInfo> futex_benchmarks() {
  static constexpr BenchmarkInfo all[] = {
      {"futex", "hash", "Look futexes up in the kernel's table", make_benchmark<FutexHashBenchmark>},
      {"futex", "wake", "Wake threads from one thread", make_benchmark<FutexWakeBenchmark>},
      {"futex", "wake-parallel", "Wake threads from several at once", make_benchmark<FutexParallelWakeBenchmark>},
      {"futex", "requeue", "Move sleeping threads to another futex", make_benchmark<FutexRequeueBenchmark>},
      {"futex", "lock-pi", "Take and release a lock that inherits priorities", make_benchmark<FutexLockBenchmark>},
  };
  return all;
}

}  // namespace sonde::features
