// What `funclatency` prints. docs/funclatency.md describes the JSON.
#pragma once
#include "base/output.h"
#include "features/funclatency/call_causes.h"

namespace sonde::features {

void print_latencies(Output& out, std::span<const FunctionLatency> latencies, bool has_threshold);
void print_latencies_as_json(Output& out, std::span<const FunctionLatency> latencies);

// For -I. Each has only its function and counts.
void print_latency_interval(Output& out, std::span<const FunctionLatency> latencies, double seconds, bool is_first);
void print_latency_interval_as_json(Output& out, std::span<const FunctionLatency> latencies, double seconds);

}  // namespace sonde::features
