#include "perfdata/event_table.h"

namespace sonde::perfdata {

EventTable::EventTable(std::vector<Event> events) {
  for (Event& event : events) add(std::move(event));
}

void EventTable::add(Event event) {
  for (const uint64_t id : event.ids) index_by_id_.emplace(id, events_.size());
  layouts_.emplace_back(event.attr);
  events_.push_back(std::move(event));
}

void EventTable::add_id(uint32_t index, uint64_t id) {
  if (index_by_id_.emplace(id, index).second) events_[index].ids.push_back(id);
}

uint32_t EventTable::index_of_id(uint64_t id) const {
  const auto found = index_by_id_.find(id);
  return found == index_by_id_.end() ? unknown : found->second;
}

// All events of a recording keep their id in the same place, or it could not be found.
uint32_t EventTable::look_up(Record record) const {
  if (layouts_.empty()) return unknown;
  const bool is_sample = record.type() == RecordType::sample;
  const size_t distance = is_sample ? layouts_[0].id_offset() : layouts_[0].id_offset_from_end();
  if (distance == 0) return 0;
  if (distance + 8 > record.size()) return unknown;
  const auto id = load<uint64_t>(record.bytes().data() + (is_sample ? distance : record.size() - distance));
  return id == 0 ? 0 : index_of_id(id);
}

}  // namespace sonde::perfdata
