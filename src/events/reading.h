// What counters have counted, whether read from the kernel or from a file.
#pragma once
#include <cstdint>
#include <vector>

namespace sonde::events {

struct Reading {
  int cpu = -1;
  int tid = -1;
  uint64_t value = 0;
  // Nanoseconds for which it should have counted, and for which it did. They differ when events take turns.
  uint64_t enabled = 0;
  uint64_t running = 0;
};

// Totals since counting began.
struct Readings {
  uint64_t elapsed_ns = 0;
  std::vector<std::vector<Reading>> by_event;  // None for an event that the machine lacks.
};

}  // namespace sonde::events
