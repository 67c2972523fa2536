// Threads that share an epoll instance.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <random>

#include <fmt/format.h>

#include "features/bench/benchmark.h"
#include "features/bench/crew.h"

namespace sonde::features {
namespace {

class EpollBenchmark : public Benchmark {
 public:
  cli::OptionTable options() override {
    return {
        {'t', "threads=N", bench_count(&threads, most_bench_threads), "One for each CPU by default, less one to write"},
        {'r', "runtime=SECONDS", bench_count(&seconds), "8 by default"},
        {'f', "nfds=N", bench_count(&fds_each, 1 << 20), "Descriptors for each thread; 64 by default"},
        {'N', "nested=N", &nesting_, "Have this many further epoll instances, up to 4, each watched by the last"},
        {'n', "noaffinity", &floats_, "Do not pin the threads to CPUs"},
        {'R', "randomize", &is_random, "Take the descriptors in random order"},
        {'v', "verbose", cli::ignored(), ""}};
  }

 protected:
  using Descriptors = std::vector<int>;

  Result<int> keep(int fd) {
    if (fd < 0)
      return fail_errno("cannot open the benchmark's descriptors", errno, "ask for fewer, or raise ulimit -n");
    return open_.emplace_back(fd).get();
  }

  static int control(int epoll, int operation, int fd, uint32_t events) {
    epoll_event event{.events = events, .data = {.fd = fd}};
    return ::epoll_ctl(epoll, operation, fd, &event) == 0 ? 0 : errno;
  }

  Result<int> open_epoll() {
    if (nesting_ > 4) return fail_usage("cannot use -N", "the kernel nests at most 4 deep");
    const int outermost = SONDE_TRY(keep(::epoll_create1(EPOLL_CLOEXEC)));
    for (int outer = outermost, level = 0; level < nesting_; ++level) {
      const int inner = SONDE_TRY(keep(::epoll_create1(EPOLL_CLOEXEC)));
      if (const int error = control(std::exchange(outer, inner), EPOLL_CTL_ADD, inner, EPOLLIN))
        return fail_errno("cannot nest epoll instances", error);
    }
    return outermost;
  }

  Result<std::vector<Descriptors>> open_counters() {
    std::vector<Descriptors> by_thread(threads);
    for (Descriptors& own : by_thread) {
      while (own.size() < fds_each) own.push_back(SONDE_TRY(keep(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC))));
    }
    return by_thread;
  }

  Result<> add(Crew& crew, const Crew::Work& work) const { return floats_ ? crew.add(work) : crew.add_pinned(work); }

  void announce(const BenchRun& run, std::string_view deed) const {
    run.out.print("Run summary [PID {}]: {} threads {} {} file-descriptors for {} secs.\n\n", ::getpid(), threads, deed,
                  fds_each, seconds);
    (void)run.out.flush();  // A failure sticks, and is reported in the end.
  }

  static std::string describe(size_t thread, const Descriptors& own) {
    return fmt::format("[thread {:2}] fdmap: {} ... {}", thread, fmt::ptr(&own.front()), fmt::ptr(&own.back()));
  }

  uint32_t threads = 0, seconds = 8, fds_each = 64;
  bool is_random = false;
  std::atomic<bool> is_over = false;

 private:
  std::vector<UniqueFd> open_;
  uint8_t nesting_ = 0;
  bool floats_ = false;
};

class EpollWaitBenchmark : public EpollBenchmark {
 public:
  cli::OptionTable options() override {
    return EpollBenchmark::options() +
           cli::OptionTable{{'m', "multiq", &has_many_, "Give each thread an epoll instance of its own"},
                            {'B', "nonblocking", &polls_, "Never sleep in epoll_wait"},
                            {'E', "edge", &is_edge_, "Use EPOLLET"},
                            {'S', "oneshot", &is_one_shot_, "Use EPOLLONESHOT"}};
  }

  Result<> run(const BenchRun& run) override {
    if (threads == 0) threads = std::max<size_t>(allowed_cpus().size() - 1, 1);
    announce(run, "monitoring on");
    const std::vector<Descriptors> counters = SONDE_TRY(open_counters());
    const int bell = SONDE_TRY(keep(::eventfd(0, EFD_CLOEXEC)));  // Ends the last waits.
    std::vector<double> rates(threads);
    Crew crew;
    int epoll = -1;
    for (size_t thread = 0; thread < threads; ++thread) {
      if (thread == 0 || has_many_) {
        epoll = SONDE_TRY(open_epoll());
        control(epoll, EPOLL_CTL_ADD, bell, EPOLLIN);
      }
      for (const int fd : counters[thread]) {
        if (const int error = control(epoll, EPOLL_CTL_ADD, fd, events()))
          return fail_errno("cannot watch a descriptor", error, "see the setting fs.epoll.max_user_watches");
      }
      SONDE_TRY(add(crew, [this, epoll, &handled = rates[thread]] { return serve(epoll, handled); }));
    }
    SONDE_TRY(crew.add([&] { return keep_writing(counters); }));
    const double elapsed = SONDE_TRY(crew.run_for(seconds, is_over, [&] { ::eventfd_write(bell, 1); }));
    for (size_t thread = 0; thread < threads; ++thread)
      run.out.print("{} [ {:.0f} ops/sec ]\n", describe(thread, counters[thread]), rates[thread] /= elapsed);
    const BenchMean mean(rates);
    run.out.print("\nAveraged {:.0f} operations/sec (+- {:.2f}%), total secs = {}\n", mean.value, mean.error_percent,
                  seconds);
    return {};
  }

 private:
  uint32_t events() const { return EPOLLIN | (is_edge_ ? EPOLLET : 0U) | (is_one_shot_ ? EPOLLONESHOT : 0U); }

  int serve(int epoll, double& handled) const {
    uint64_t count = 0;
    for (epoll_event event{}; !is_over;) {
      const int found = ::epoll_wait(epoll, &event, 1, polls_ ? 0 : -1);
      if (found < 0 && errno != EINTR) return errno;
      if (found <= 0 || is_over) continue;
      eventfd_t value = 0;
      ::eventfd_read(event.data.fd, &value);  // Another thread may have been first.
      if (is_one_shot_) control(epoll, EPOLL_CTL_MOD, event.data.fd, events());
      ++count;
    }
    handled = static_cast<double>(count);
    return 0;
  }

  int keep_writing(std::span<const Descriptors> counters) const {
    Descriptors all;
    for (const Descriptors& own : counters) all.insert(all.end(), own.begin(), own.end());
    for (std::minstd_rand random; !is_over; std::this_thread::sleep_for(std::chrono::nanoseconds(500))) {
      if (is_random) std::ranges::shuffle(all, random);
      for (const int fd : all) ::eventfd_write(fd, 1);
    }
    return 0;
  }

  bool has_many_ = false, polls_ = false, is_edge_ = false, is_one_shot_ = false;
};

class EpollControlBenchmark : public EpollBenchmark {
 public:
  Result<> run(const BenchRun& run) override {
    if (threads == 0) threads = allowed_cpus().size();
    announce(run, "doing epoll_ctl ops");
    const std::vector<Descriptors> counters = SONDE_TRY(open_counters());
    const int epoll = SONDE_TRY(open_epoll());
    std::vector<Counts> done(threads);
    Crew crew;
    for (size_t thread = 0; thread < threads; ++thread) {
      SONDE_TRY(add(crew, [&, thread] {
        done[thread] = keep_changing(epoll, counters[thread]);
        return 0;
      }));
    }
    SONDE_TRY(crew.run_for(seconds, is_over));
    for (size_t thread = 0; thread < threads; ++thread) {
      run.out.print("{} [ add: {:04} ops; mod: {:04} ops; del: {:04} ops ]\n", describe(thread, counters[thread]),
                    done[thread][0], done[thread][1], done[thread][2]);
    }
    run.out.line();
    for (size_t kind = 0; const std::string_view name : {"ADD", "MOD", "DEL"}) {
      std::vector<double> counts(threads);
      std::ranges::transform(done, counts.begin(), [&](const Counts& own) { return static_cast<double>(own[kind]); });
      const BenchMean mean(counts);
      run.out.print("Averaged {:.0f} {} operations (+- {:.2f}%)\n", mean.value, name, mean.error_percent);
      ++kind;
    }
    return {};
  }

 private:
  using Counts = std::array<uint64_t, 3>;

  // In random order some calls fail, as that to add what is there, and those are not counted.
  Counts keep_changing(int epoll, const Descriptors& own) const {
    constexpr int operations[] = {EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL};
    Counts counts{};
    const auto change = [&](size_t kind, int fd) {
      counts[kind] += control(epoll, operations[kind], fd, kind == 0 ? EPOLLIN : EPOLLOUT) == 0;
    };
    for (std::minstd_rand random; !is_over; std::this_thread::sleep_for(std::chrono::nanoseconds(250))) {
      if (is_random) change(random() % counts.size(), own[random() % own.size()]);
      for (size_t step = 0; !is_random && step < own.size() * counts.size(); ++step)
        change(step % counts.size(), own[step / counts.size()]);
    }
    return counts;
  }
};

}  // namespace

std::span<const BenchmarkInfo> epoll_benchmarks() {
  static constexpr BenchmarkInfo all[] = {
      {"epoll", "wait", "Wait for descriptors that another thread writes to", make_benchmark<EpollWaitBenchmark>},
      {"epoll", "ctl", "Add, change and remove descriptors", make_benchmark<EpollControlBenchmark>},
  };
  return all;
}

}  // namespace sonde::features
