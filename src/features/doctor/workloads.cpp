#include "features/doctor/workloads.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <thread>
#include <vector>

#include <fmt/format.h>

#include "base/file.h"
#include "base/suggest.h"
#include "base/text.h"
#include "kernel/bpf_object.h"

// A profile must show these functions as they are written: not inlined, cloned or merged, and with no tail calls.
#ifdef __clang__
#define SONDE_AS_WRITTEN __attribute__((noinline, used, disable_tail_calls))
#else
#define SONDE_AS_WRITTEN __attribute__((noipa, used, optimize("no-optimize-sibling-calls")))
#endif

namespace sonde::features {
namespace {

using Operands = std::span<const std::string>;

double seconds_by(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

// A stretch of real time, which also lasts until this thread has had a little of the CPU, however busy the machine is.
class Stint {
 public:
  explicit Stint(double seconds)
      : end_(seconds_by(CLOCK_MONOTONIC) + seconds),
        cpu_end_(seconds_by(CLOCK_THREAD_CPUTIME_ID) + std::min(seconds, 0.05)) {}
  bool goes_on() const { return seconds_by(CLOCK_MONOTONIC) < end_ || seconds_by(CLOCK_THREAD_CPUTIME_ID) < cpu_end_; }

 private:
  double end_;
  double cpu_end_;
};

// Long enough that looking at the clock in between hardly shows.
[[gnu::always_inline]] inline void spin_a_while() {
  volatile int turn = 0;
  while (turn < 300'000) turn = turn + 1;
}

[[gnu::always_inline]] inline void use_cpu_time(double seconds) {
  const double end = seconds_by(CLOCK_THREAD_CPUTIME_ID) + seconds;
  while (seconds_by(CLOCK_THREAD_CPUTIME_ID) < end) spin_a_while();
}

Result<double> workload_number(Operands operands, size_t index, double otherwise, double most = 1e9) {
  if (index >= operands.size()) return otherwise;
  const auto number = parse_real(trim(operands[index]));
  if (number && *number >= 0 && *number <= most) return *number;
  return fail_usage(fmt::format("cannot use '{}'", printable(operands[index])),
                    fmt::format("it is not a number from 0 to {:.0f}", most));
}

// Scripts that were written for perf's workloads look for these symbols.
void empty_loop(double seconds) __asm__("noploop");
void thread_loop(double seconds) __asm__("test_loop");
void leaf_loop(double seconds) __asm__("leafloop");
void parent_of_leaf() __asm__("parent");
void leaf_without_frame() __asm__("leaf");
void root_loop(double seconds) __asm__("sqrtloop");
void branch_round(uint64_t round) __asm__("brstack_bench");
void branch_middle() __asm__("brstack_foo");
void branch_end() __asm__("brstack_bar");
struct alignas(64) CacheLine {
  volatile char first = 0;
  char gap[55] = {};
  volatile char second = 0;
};
[[gnu::used]] CacheLine touched_line __asm__("workload_datasym_buf1") = {.first = 1};

SONDE_AS_WRITTEN void empty_loop(double seconds) {
  for (const Stint stint(seconds); stint.goes_on();) spin_a_while();
}
SONDE_AS_WRITTEN void thread_loop(double seconds) {
  for (const Stint stint(seconds); stint.goes_on();) spin_a_while();
}

SONDE_AS_WRITTEN void leaf_without_frame() { spin_a_while(); }
SONDE_AS_WRITTEN void parent_of_leaf() { leaf_without_frame(); }
SONDE_AS_WRITTEN void leaf_loop(double seconds) {
  for (const Stint stint(seconds); stint.goes_on();) parent_of_leaf();
}

SONDE_AS_WRITTEN void root_loop(double seconds) {
  volatile double value = 2;
  for (const Stint stint(seconds); stint.goes_on();) {
    for (int turn = 0; turn < 50'000; ++turn) value = std::sqrt(value + turn);
  }
}

volatile unsigned branches_taken = 0;
SONDE_AS_WRITTEN void branch_end() { branches_taken = branches_taken + 1; }
SONDE_AS_WRITTEN void branch_middle() { branch_end(); }
// A condition, direct calls and their returns, and a call through a pointer.
SONDE_AS_WRITTEN void branch_round(uint64_t round) {
  void (*volatile indirect)() = branch_middle;
  if (round % 3 != 0) branch_middle();
  branch_end();
  indirect();
}

}  // namespace

// CMakeLists.txt exports these.
extern "C" {
SONDE_AS_WRITTEN void sonde_load_hot(double seconds) { use_cpu_time(seconds); }
SONDE_AS_WRITTEN void sonde_load_warm(double seconds) { use_cpu_time(seconds); }
SONDE_AS_WRITTEN void sonde_load_caller(double seconds) { sonde_load_hot(seconds); }
SONDE_AS_WRITTEN void sonde_load_split(double seconds) {
  sonde_load_caller(seconds * 3 / 4);
  sonde_load_warm(seconds / 4);
}
SONDE_AS_WRITTEN void sonde_load_call() { ::syscall(SYS_getppid); }
SONDE_AS_WRITTEN void sonde_load_nap(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}
}

namespace {

template <void (*Loop)(double)>
Result<> run_for_seconds(Operands operands) {
  Loop(SONDE_TRY(workload_number(operands, 0, 1)));
  return {};
}

Result<> run_threads(Operands operands) {
  const double seconds = SONDE_TRY(workload_number(operands, 0, 1));
  const auto count = static_cast<size_t>(SONDE_TRY(workload_number(operands, 1, 2, 1024)));
  std::vector<std::jthread> others(std::max<size_t>(count, 1) - 1);
  for (std::jthread& other : others) other = std::jthread(thread_loop, seconds);
  thread_loop(seconds);
  return {};
}

Result<> run_in_child(Operands operands) {
  const double seconds = SONDE_TRY(workload_number(operands, 0, 1));
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("cannot start a process", errno);
  if (child == 0) {
    root_loop(seconds);
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
  return {};
}

Result<> run_branches(Operands operands) {
  const auto rounds = static_cast<uint64_t>(SONDE_TRY(workload_number(operands, 0, 1e6, 1e15)));
  for (uint64_t round = 0; round < rounds; ++round) branch_round(round);
  return {};
}

Result<> run_data_access(Operands operands) {
  for (const Stint stint(SONDE_TRY(workload_number(operands, 0, 1))); stint.goes_on();) {
    for (int turn = 0; turn < 100'000; ++turn) {
      touched_line.first = static_cast<char>(touched_line.first + 1);
      touched_line.second = static_cast<char>(touched_line.second + touched_line.first);
    }
  }
  return {};
}

Result<> run_calls(Operands operands) {
  const auto count = static_cast<uint64_t>(SONDE_TRY(workload_number(operands, 0, 1e6, 1e15)));
  for (uint64_t call = 0; call < count; ++call) sonde_load_call();
  return {};
}

// Whether the file is there does not matter.
Result<> run_open(Operands operands) {
  const UniqueFd file(::open(operands.empty() ? "/dev/null" : operands[0].c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return {};
}

Result<> run_bpf(Operands operands) {
  const double seconds = SONDE_TRY(workload_number(operands, 0, 1));
  Output errors(STDERR_FILENO);
  Notes notes(errors);
  notes.set_verbosity(1);  // The self-test keeps this in its log.
  const auto loop = SONDE_TRY(kernel::load_with_libbpf(kernel::busy_loop_request(), notes));
  // About a millisecond at a time.
  for (const Stint stint(seconds); stint.goes_on();) SONDE_TRY(loop->run(std::string(bpf_workload_name), 500));
  return {};
}

constexpr Workload workloads[] = {
    {"noploop", "SECONDS", run_for_seconds<empty_loop>},
    {"thloop", "SECONDS THREADS", run_threads},
    {"leafloop", "SECONDS", run_for_seconds<leaf_loop>},
    {"sqrtloop", "SECONDS", run_in_child},
    {"brstack", "ROUNDS", run_branches},
    {"datasym", "SECONDS", run_data_access},
    {"split", "SECONDS", run_for_seconds<sonde_load_split>},
    {"nap", "SECONDS", run_for_seconds<sonde_load_nap>},
    {"syscalls", "COUNT", run_calls},
    {"open", "PATH", run_open},
    {"bpfloop", "SECONDS", run_bpf},
};

}  // namespace

std::span<const Workload> all_workloads() { return workloads; }

Result<> run_workload(std::string_view name, std::span<const std::string> operands) {
  std::vector<std::string> names;
  for (const Workload& workload : workloads) {
    names.emplace_back(workload.name);
    if (!equals_ignoring_case(workload.name, trim(name))) continue;
    if (operands.size() <= split_list(workload.operands, ' ').size()) return workload.run(operands);
    return fail_usage(fmt::format("too many words for the workload {}", workload.name),
                      fmt::format("it takes {}", workload.operands));
  }
  return fail_usage(fmt::format("unknown workload '{}'", printable(name)), {},
                    did_you_mean(name, names, "'sonde test --list-workloads' lists them"));
}

}  // namespace sonde::features

#undef SONDE_AS_WRITTEN
