// Calls stat__EVENT for each count of `stat record`, and stat__interval after each round of them.
#pragma once
#include "features/script/python/handlers.h"
#include "perfdata/event_table.h"

namespace sonde::features::python {

class CountHandlers {
 public:
  CountHandlers(const perfdata::EventTable& events, Handlers& handlers) : events_(events), handlers_(handlers) {}

  void take(perfdata::Record record);

 private:
  struct Count {
    uint32_t event;
    int32_t cpu;
    uint32_t thread;
    uint64_t value, enabled, running;
  };

  void end_round(uint64_t time);

  const perfdata::EventTable& events_;
  Handlers& handlers_;
  std::vector<int32_t> threads_;
  std::vector<Count> counts_;  // Their time comes after them.
};

}  // namespace sonde::features::python
