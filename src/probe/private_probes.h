// Probes that are defined for one run. The kernel keeps definitions until somebody removes them, so a process of its
// own does that once this object is gone, however this process ends.
#pragma once
#include "kernel/dynamic_events.h"

namespace sonde::probe {

class PrivateProbes {
 public:
  // It gives the definitions a group of their own. Those of one event stand together. See kernel/private_group.h.
  static Result<std::unique_ptr<PrivateProbes>> define(kernel::Kernel& kernel,
                                                       std::vector<kernel::DynamicEvent> definitions,
                                                       std::string_view shown_group = {});
  PrivateProbes() = default;
  PrivateProbes(const PrivateProbes&) = delete;
  PrivateProbes& operator=(const PrivateProbes&) = delete;
  ~PrivateProbes();  // Close their events first.

  struct Event {
    std::string name;  // With its group.
    uint64_t id = 0;   // As a tracepoint.
  };
  const std::vector<Event>& events() const { return events_; }

 private:
  std::vector<Event> events_;
  UniqueFd lifeline_;
  int sweeper_ = 0;
};

}  // namespace sonde::probe
