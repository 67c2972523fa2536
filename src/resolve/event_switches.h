// --switch-on and --switch-off: only the samples between one event and another count.
#pragma once
#include <string>
#include <vector>

#include "perfdata/reading/batch.h"

namespace sonde::resolve {

struct SwitchOptions {
  std::string on, off;        // Names of events. Either may be empty.
  bool keeps_events = false;  // The samples that do the switching count too.

  bool empty() const { return on.empty() && off.empty(); }
};

class EventSwitches {
 public:
  static Result<EventSwitches> make(const SwitchOptions& options, const perfdata::EventTable& events);

  // For each batch in turn, before any of it is filtered. Workers take its windows in any order, so they cannot follow
  // the switches themselves.
  Result<> learn(const perfdata::Batch& batch, const perfdata::EventTable& events);
  // Replaces `kept` with those that count, and all that are not samples. From any thread.
  void filter(std::span<const perfdata::OrderedRecord> records, std::vector<perfdata::OrderedRecord>& kept) const;

 private:
  uint32_t on_event_ = UINT32_MAX, off_event_ = UINT32_MAX;
  bool keeps_events_ = false;
  bool starts_on_ = true;                     // The current batch.
  std::vector<perfdata::RecordOrder> flips_;  // Within it, in order.
};

}  // namespace sonde::resolve
