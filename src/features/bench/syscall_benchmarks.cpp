// One system call, over and over.
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/format.h>

#include "features/bench/benchmark.h"

namespace sonde::features {
namespace {

enum class TimedCall { getppid, getpgid, fork, execve };

class SyscallBenchmark : public Benchmark {
 public:
  explicit SyscallBenchmark(TimedCall call) : call_(call), loops_(call < TimedCall::fork ? 10'000'000 : 10'000) {}

  cli::OptionTable options() override {
    return {{'l', "loop=N", bench_count(&loops_), "The number of calls; ten million by default, or 10000 that fork"}};
  }

  Result<> run(const BenchRun& run) override {
    constexpr std::string_view names[] = {"getppid", "getpgid", "fork", "execve"};
    const Stopwatch watch;
    for (uint32_t loop = 0; loop < loops_; ++loop) {
      if (call_ == TimedCall::getppid) ::getppid();
      if (call_ == TimedCall::getpgid) ::getpgid(0);
      if (call_ >= TimedCall::fork) SONDE_TRY(run_child());
    }
    print_bench_rate(run, fmt::format("# Executed {} {}() calls", loops_, names[static_cast<size_t>(call_)]),
                     watch.seconds(), loops_);
    return {};
  }

 private:
  Result<> run_child() const {
    const char* const nothing[] = {nullptr};
    const pid_t child = ::fork();
    if (child < 0) return fail_errno("cannot fork", errno);
    if (child == 0 && call_ == TimedCall::execve) ::execle("/bin/true", "/bin/true", nullptr, nothing);
    if (child == 0) ::_exit(call_ == TimedCall::execve ? errno : 0);
    int status = 0;
    ::waitpid(child, &status, 0);
    if (status != 0) return fail_errno("cannot run /bin/true", WIFEXITED(status) ? WEXITSTATUS(status) : EINTR);
    return {};
  }

  TimedCall call_;
  uint32_t loops_;
};

}  // namespace

std::span<const BenchmarkInfo> syscall_benchmarks() {
  static constexpr BenchmarkInfo all[] = {
      {"syscall", "basic", "Call getppid", make_benchmark<SyscallBenchmark, TimedCall::getppid>},
      {"syscall", "getpgid", "Call getpgid", make_benchmark<SyscallBenchmark, TimedCall::getpgid>},
      {"syscall", "fork", "Start a process that exits at once", make_benchmark<SyscallBenchmark, TimedCall::fork>},
      {"syscall", "execve", "Start /bin/true", make_benchmark<SyscallBenchmark, TimedCall::execve>},
  };
  return all;
}

}  // namespace sonde::features
