// The probes of the timed functions, and the BPF program that counts their calls.
#pragma once
#include "capture/live_run.h"
#include "kernel/bpf_object.h"
#include "probe/call_probes.h"
#include "probe/private_probes.h"
#include "profile/latency_histogram.h"

namespace sonde::features {

// Times are in nanoseconds.
struct CallCounts {
  uint64_t unfinished() const { return calls - std::min(calls, times.count()); }
  uint64_t percentile(double percent) const { return std::min(times.percentile(percent), longest); }
  CallCounts since(const CallCounts& earlier) const;

  uint64_t calls = 0;
  uint64_t total_time = 0;
  uint64_t longest = 0;
  profile::LatencyHistogram times;  // Of those whose end was seen.
};

class CallTimer {
 public:
  // With the threshold 0, the slowest of each function's calls are kept. Without `process_count`, all processes count.
  static Result<std::unique_ptr<CallTimer>> start(kernel::Kernel& kernel,
                                                  std::span<const probe::TimedFunction> functions,
                                                  uint64_t slow_threshold, uint32_t process_count, Notes& notes);

  // What the probes add to each time of that function. Empty for one in the kernel.
  std::optional<uint64_t> bias_of(size_t function) const { return biases_[function]; }

  void add_events(kernel::Kernel& kernel, events::Plan& plan) const;
  bool is_own_event(const perfdata::Event& event) const;
  Result<> attach(capture::LiveRun& run);

  std::vector<CallCounts> read_counts() const;  // By function. From any thread.
  void take_kept_calls(const std::function<void(const KeptCall&)>& take);

 private:
  struct Probe {
    bool is_entry;
    CallProbeCookie cookie;
  };

  Result<> measure_biases(kernel::Kernel& kernel, std::span<const probe::TimedFunction> functions, Notes& notes);

  std::vector<std::optional<uint64_t>> biases_;
  std::vector<Probe> probes_;  // As the private probes' events.
  std::unique_ptr<probe::PrivateProbes> defined_;
  std::unique_ptr<kernel::BpfObject> object_;
  std::unique_ptr<kernel::BpfRing> ring_;
};

}  // namespace sonde::features
