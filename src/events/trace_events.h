// The events of PMUs that write a trace to an AUX area instead of samples.
#pragma once
#include "events/draft.h"

namespace sonde::events {

// What an event of such a PMU is, until its terms say otherwise.
void set_trace_defaults(const Pmu& pmu, perfdata::Attr& attr);

// After it has been planned like any event.
Result<> settle_trace_event(Draft& draft, const Sampling& sampling);

}  // namespace sonde::events
