// The part that `funclatency` plays in a live run. Of all samples and waits, only those within a kept call are
// recorded.
#pragma once
#include "features/funclatency/call_timer.h"

namespace sonde::features {

// Each of its samples is the end of one kept call: its period is the call's length, and its address the call's number.
constexpr std::string_view call_event_name = "call-time";

struct CapturedCalls {
  std::vector<KeptCall> kept;
  std::vector<CallCounts> counts;  // By function, as they were when the run stopped.
};

// Both must outlive the run. `on_change` is told when it starts and stops.
void add_call_capture(CallTimer& timer, CapturedCalls& captured, std::function<void(bool is_on)> on_change,
                      capture::CaptureFeatures& features);

}  // namespace sonde::features
