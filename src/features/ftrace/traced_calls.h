// Sums of the calls in the text of the kernel's graph tracer.
#pragma once
#include <map>
#include <optional>
#include <vector>

#include "base/output.h"

namespace sonde::features {

struct TracedCall {
  std::string_view function;
  uint64_t nanoseconds = 0;
};

// Of a line that ends a call. It needs the option funcgraph-tail, which names the function after a closing brace.
std::optional<TracedCall> parse_traced_call(std::string_view line);
// Of a line such as "CPU:1 [LOST 52 EVENTS]". For any other it is 0.
uint64_t parse_lost_calls(std::string_view line);

struct CallTimes {
  void add(uint64_t nanoseconds);
  uint64_t count = 0, total = 0, longest = 0, shortest = 0;
};

struct CallHistogramStyle {
  bool in_nanoseconds = false;  // Else the numbers below, and those printed, are microseconds.
  bool hides_empty = false;
  uint32_t step = 0;  // Without one, each bucket is twice as wide as the last.
  uint32_t least = 0, most = 0;
};

class CallHistogram {
 public:
  static Result<CallHistogram> make(CallHistogramStyle style);
  void add(uint64_t nanoseconds);
  void print(Output& out) const;

 private:
  std::string label(size_t bucket) const;

  CallHistogramStyle style_;
  std::vector<uint64_t> starts_, counts_;  // By bucket.
  CallTimes times_;
};

class CallProfile {
 public:
  enum class Order { total, mean, longest, count, name };
  void add(const TracedCall& call);
  void print(Output& out, Order order) const;

 private:
  std::map<std::string, CallTimes, std::less<>> functions_;
};

}  // namespace sonde::features
