// What the benchmarks have in common. Their result lines keep perf's layout, which harnesses parse.
#pragma once
#include <chrono>

#include "command/command.h"

namespace sonde::features {

struct BenchRun {
  Context& context;
  Output& out;
  bool is_simple;   // Only the figure is printed.
  uint32_t repeat;  // For the benchmarks that time one short burst.
};

class Benchmark {
 public:
  virtual ~Benchmark() = default;
  virtual cli::OptionTable options() = 0;
  virtual Result<> run(const BenchRun& run) = 0;
};

struct BenchmarkInfo {
  std::string_view collection, name, summary;
  std::unique_ptr<Benchmark> (*make)();
};

template <typename T, auto... Arguments>  // NOLINT(readability-identifier-naming)
std::unique_ptr<Benchmark> make_benchmark() {
  return std::make_unique<T>(Arguments...);
}

std::span<const BenchmarkInfo> sched_benchmarks(), syscall_benchmarks(), memory_benchmarks(), futex_benchmarks(),
    epoll_benchmarks();

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// For an option that takes a number from 1 to `most`.
cli::Action bench_count(uint32_t* count, uint32_t most = INT32_MAX);

// `title` comes first, unless only the time is wanted.
void print_bench_time(const BenchRun& run, std::string_view title, double seconds);
void print_bench_rate(const BenchRun& run, std::string_view title, double seconds, uint64_t operations);

struct BenchMean {
  explicit BenchMean(std::span<const double> values);
  double value = 0;
  double error_percent = 0;  // The standard error.
};

}  // namespace sonde::features
