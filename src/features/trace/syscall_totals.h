// The counts and durations of one thread's system calls.
#pragma once
#include <algorithm>
#include <cmath>
#include <map>

#include <absl/container/flat_hash_map.h>

#include "features/trace/traced_call.h"
#include "profile/latency_histogram.h"

namespace sonde::features {

// Times are in nanoseconds, over the calls whose entry was seen.
struct SyscallTotal {
  uint64_t calls = 0;
  uint64_t timed_calls = 0;
  uint64_t total = 0;
  uint64_t least = 0;
  uint64_t most = 0;
  double squares = 0;
  profile::LatencyHistogram times;
  std::map<int, uint64_t> errors;

  void add(const TracedCall& call) {
    ++calls;
    if (const int error = call.error()) ++errors[error];
    const auto duration = call.duration();
    if (!duration) return;
    least = timed_calls == 0 ? *duration : std::min(least, *duration);
    most = std::max(most, *duration);
    total += *duration;
    squares += static_cast<double>(*duration) * static_cast<double>(*duration);
    times.add(*duration);
    ++timed_calls;
  }

  void add(const SyscallTotal& other) {
    if (other.timed_calls != 0) least = timed_calls == 0 ? other.least : std::min(least, other.least);
    most = std::max(most, other.most);
    calls += other.calls;
    timed_calls += other.timed_calls;
    total += other.total;
    squares += other.squares;
    times.add(other.times);
    for (const auto& [error, count] : other.errors) errors[error] += count;
  }

  uint64_t percentile(double percent) const { return std::clamp(times.percentile(percent), least, most); }
  double mean() const { return timed_calls ? static_cast<double>(total) / static_cast<double>(timed_calls) : 0; }
  // The standard error of the mean, as a share of it.
  double relative_error() const {
    if (timed_calls < 2 || total == 0) return 0;
    const auto count = static_cast<double>(timed_calls);
    return std::sqrt(std::max(0.0, squares / count - mean() * mean()) / (count - 1)) / mean();
  }
};

struct ThreadTotals {
  int32_t tid = 0;
  std::string name;
  uint64_t events = 0;
  uint64_t major_faults = 0;
  uint64_t minor_faults = 0;
  uint64_t runtime = 0;  // Under --sched.
  const std::string* cgroup = nullptr;
  // By number and meaning, as a thread can go from a 64-bit program to a 32-bit one.
  using Call = std::pair<int64_t, const tracepoints::Syscall*>;
  absl::flat_hash_map<Call, SyscallTotal> by_call;
};

}  // namespace sonde::features
