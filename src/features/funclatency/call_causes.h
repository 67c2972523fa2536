// Why calls took as long as they did, from the samples and waits within them.
#pragma once
#include "features/funclatency/call_capture.h"

namespace sonde::features {

// One way of spending time.
struct Activity {
  enum class Kind { running, waiting, runnable, parked };  // The last is of a goroutine that is on no thread.

  Kind kind = Kind::running;
  std::string place;  // Functions, from the innermost outwards. Empty if no sample tells.
  std::string lock;   // These two are of a wait, and may be empty.
  std::string waker;

  auto operator<=>(const Activity&) const = default;
};
using TimeByActivity = std::map<Activity, uint64_t>;  // In nanoseconds, as are all times here.

struct ExplainedCall {
  uint64_t length() const { return kept.end - kept.start; }

  KeptCall kept{};
  std::vector<std::string_view> stack;  // The innermost first, which is the function itself. Empty if it was lost.
  uint64_t running = 0;
  TimeByActivity times;
};

struct CallGroup {
  uint64_t count = 0;
  uint64_t total_time = 0;
  TimeByActivity times;
};

struct FunctionLatency {
  const probe::TimedFunction* function = nullptr;
  CallCounts counts;
  std::optional<uint64_t> bias;
  uint64_t slow_from = 0;
  uint64_t slow_count = 0;                // Of which not all may have been kept.
  std::vector<ExplainedCall> slow_calls;  // The slowest first.
  CallGroup slow, ordinary;
};

// Fills in the slow and the ordinary calls. `latencies` have their functions and counts. With the threshold 0, the
// slowest 1% are slow. The names last as long as the recording.
Result<> explain_calls(resolve::Recording& recording, std::span<const KeptCall> kept, uint64_t slow_threshold,
                       std::span<FunctionLatency> latencies);

}  // namespace sonde::features
