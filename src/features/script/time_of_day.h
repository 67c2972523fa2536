// The field `tod`: a sample's time as the wall clock showed it, in the reader's time zone.
#pragma once
#include "base/result.h"
#include "base/text_buffer.h"
#include "perfdata/features.h"

namespace sonde::features {

// Keep a copy for each worker.
class TimeOfDay {
 public:
  static Result<TimeOfDay> of(const perfdata::Features& features);

  void add(TextBuffer& out, uint64_t time, bool nanoseconds);

 private:
  uint64_t offset_ = 0;  // From the recording's clock to the wall clock.
  uint64_t last_second_ = UINT64_MAX;
  std::string last_text_;
};

}  // namespace sonde::features
