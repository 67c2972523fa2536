// A recording's events, and which of them a record belongs to.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "perfdata/event.h"
#include "perfdata/sample.h"

namespace sonde::perfdata {

class EventTable {
 public:
  static constexpr uint32_t unknown = UINT32_MAX;

  EventTable() = default;
  explicit EventTable(std::vector<Event> events);

  void add(Event event);
  void add_id(uint32_t index, uint64_t id);
  void rename(uint32_t index, std::string name) { events_[index].name = std::move(name); }

  const std::vector<Event>& all() const { return events_; }
  size_t size() const { return events_.size(); }
  const Event& operator[](uint32_t index) const { return events_[index]; }
  const SampleLayout& layout(uint32_t index) const { return layouts_[index]; }

  uint32_t index_of_id(uint64_t id) const;

  // For a record from the kernel. Made-up records have the id 0, and go to the first event.
  uint32_t index_of(Record record) const { return events_.size() == 1 ? 0 : look_up(record); }

  // The time to order a record by. It is 0 where there is none, and for all records if only samples have one.
  uint64_t time_of(Record record) const { return time_of(record, index_of(record)); }
  uint64_t time_of(Record record, uint32_t index) const {
    return index == unknown || !layouts_[0].attr().sample_id_all ? 0 : layouts_[index].time_of(record);
  }

 private:
  uint32_t look_up(Record record) const;

  std::vector<Event> events_;
  std::vector<SampleLayout> layouts_;
  absl::flat_hash_map<uint64_t, uint32_t> index_by_id_;
};

}  // namespace sonde::perfdata
