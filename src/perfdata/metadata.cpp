#include "perfdata/metadata.h"

#include "base/lines.h"
#include "perfdata/tracing_data.h"

namespace sonde::perfdata {
namespace {

void add_event_from_record(Record record, Metadata& metadata) {
  const ByteOrder order = metadata.features.byte_order();
  const ByteSpan body = record.body();
  if (body.size() < oldest_attr_size) return;
  const uint32_t stated_size = std::max(decode_attr(body, order).size, oldest_attr_size);
  ByteReader in(body, order);
  Event event{decode_attr(in.take(stated_size), order)};
  if (!in.ok()) return;
  while (in.remaining() >= 8) event.ids.push_back(in.read<uint64_t>());
  metadata.events.add(std::move(event));
}

void update_event(ByteReader in, EventTable& events) {
  constexpr uint64_t name_update = 2;
  const auto kind = in.read<uint64_t>();
  const uint32_t index = events.index_of_id(in.read<uint64_t>());
  if (kind == name_update && index != EventTable::unknown) events.rename(index, std::string(text_until_nul(in.rest())));
}

absl::flat_hash_map<uint64_t, std::string> tracepoint_names(const Features& features) {
  absl::flat_hash_map<uint64_t, std::string> names;
  const Result<TracingData> data = decode_tracing_data(features.bytes(Feature::tracing_data));
  if (!data) return names;
  for (const FormatFile& format : data->formats) {
    LineReader lines(format.text);
    std::string_view name = lines.next().value_or(""), id = lines.next().value_or("");
    if (take_word(name) != "name:" || take_word(id) != "ID:") continue;
    if (const auto number = parse_unsigned(trim(id))) names[*number] = format.system + ":" + std::string(trim(name));
  }
  return names;
}

void apply_described_names(const Features& features, EventTable& events) {
  const std::vector<Event> described = features.described_events();
  for (uint32_t i = 0; i < described.size(); ++i) {
    uint32_t index = described[i].ids.empty() ? EventTable::unknown : events.index_of_id(described[i].ids.front());
    if (index == EventTable::unknown && described.size() == events.size()) index = i;
    if (index != EventTable::unknown && events[index].name.empty()) events.rename(index, described[i].name);
  }
}

}  // namespace

void name_old_tracepoint(uint64_t config, std::string_view name, EventTable& events) {
  for (uint32_t i = 0; i < events.size(); ++i) {
    const Attr& attr = events[i].attr;
    if (attr.type == event_type::tracepoint && attr.config == config) events.rename(i, std::string(name));
  }
}

void describe_from_record(Record record, Metadata& metadata) {
  ByteReader in(record.body());
  switch (record.type()) {
    case RecordType::attr:
      return add_event_from_record(record, metadata);
    case RecordType::event_update:
      return update_event(in, metadata.events);
    case RecordType::event_type: {
      const auto config = in.read<uint64_t>();
      return name_old_tracepoint(config, text_until_nul(in.rest()), metadata.events);
    }
    case RecordType::feature: {
      const auto number = in.read<uint64_t>();
      // The list ends with an empty record, numbered after the writer's last feature.
      const bool is_end = in.remaining() == 0 && number != static_cast<uint64_t>(Feature::branch_stack) &&
                          number != static_cast<uint64_t>(Feature::stat);
      if (number >= feature_limit || is_end) return;
      return metadata.features.set(static_cast<Feature>(number), Bytes(in.rest().begin(), in.rest().end()));
    }
    default:
      return;
  }
}

void finish_describing(Metadata& metadata) {
  EventTable& events = metadata.events;
  apply_described_names(metadata.features, events);
  std::optional<absl::flat_hash_map<uint64_t, std::string>> tracepoints;
  for (uint32_t i = 0; i < events.size(); ++i) {
    const Attr& attr = events[i].attr;
    if (events[i].name.empty() && attr.type == event_type::tracepoint) {
      if (!tracepoints) tracepoints = tracepoint_names(metadata.features);
      events.rename(i, (*tracepoints)[attr.config]);
    }
    if (events[i].name.empty()) events.rename(i, name_from_attr(attr));
  }

  uint64_t next_free = 0;
  for (EventGroup& group : metadata.features.groups()) {
    if (group.size == 0 || group.leader < next_free || uint64_t{group.leader} + group.size > events.size()) continue;
    next_free = group.leader + group.size;
    metadata.groups.push_back(std::move(group));
  }
}

}  // namespace sonde::perfdata
