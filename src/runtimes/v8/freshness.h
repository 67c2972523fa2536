// When something that was read from the heap may be used again without a look at it.
#pragma once
#include <chrono>
#include <cstdint>

namespace sonde::runtimes::v8 {

using Moment = std::chrono::steady_clock::time_point;

// A frame holds a pointer to its function, as it was at the sample. If that and the code's address are both as in an
// earlier frame, the code is the same. Otherwise it may have been freed and its place used again.
class Freshness {
 public:
  bool needs_check(uint64_t function, Moment now) const {
    // Samples come in batches, so one look serves all of a batch, however many closures share the code.
    constexpr std::chrono::milliseconds one_batch(20), longest(2000);
    return now - checked_ > (has_seen(function) ? longest : one_batch);
  }
  void note_check(Moment now) { checked_ = now; }

  bool has_seen(uint64_t function) const { return function != 0 && function == function_; }
  void note_function(uint64_t function) {
    if (function != 0) function_ = function;
  }

 private:
  Moment checked_;
  uint64_t function_ = 0;
};

}  // namespace sonde::runtimes::v8
