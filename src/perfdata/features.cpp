#include "perfdata/features.h"

namespace sonde::perfdata {
namespace {

constexpr size_t feature_string_alignment = 64;
constexpr size_t build_id_field_size = 24;  // The id, its size, and padding.

// A 32-bit count, then that many items. Empty if the bytes end early.
template <typename ReadItem>
auto read_list(ByteReader& reader, ReadItem read_item) {
  std::vector<decltype(read_item(reader))> items;
  for (auto count = reader.read<uint32_t>(); count > 0 && reader.ok(); --count) items.push_back(read_item(reader));
  if (!reader.ok()) items.clear();
  return items;
}

void write_string_list(ByteWriter& writer, std::span<const std::string> strings) {
  writer.write<uint32_t>(strings.size());
  for (const std::string& text : strings) write_feature_string(writer, text);
}

}  // namespace

std::string read_feature_string(ByteReader& reader) {
  return std::string(text_until_nul(reader.take(reader.read<uint32_t>())));
}

void write_feature_string(ByteWriter& writer, std::string_view text) {
  writer.write<uint32_t>(align_up(text.size() + 1, feature_string_alignment));
  writer.write_padded_string(text, feature_string_alignment);
}

ByteSpan Features::bytes(Feature feature) const {
  const auto found = sections_.find(feature);
  return found == sections_.end() ? ByteSpan() : found->second;
}

void Features::append(Feature feature, ByteSpan bytes) { ByteWriter(sections_[feature]).append(bytes); }

ByteWriter Features::rewrite(Feature feature) { return ByteWriter(sections_[feature] = {}); }

std::string Features::text(Feature feature) const {
  ByteReader in = reader(feature);
  return read_feature_string(in);
}

void Features::set_text(Feature feature, std::string_view text) {
  ByteWriter out = rewrite(feature);
  write_feature_string(out, text);
}

std::optional<uint64_t> Features::number(Feature feature) const {
  ByteReader in = reader(feature);
  const auto value = in.read<uint64_t>();
  return in.ok() ? std::optional(value) : std::nullopt;
}

void Features::set_number(Feature feature, uint64_t number) { rewrite(feature).write<uint64_t>(number); }

std::vector<BuildIdEntry> Features::build_ids() const {
  std::vector<BuildIdEntry> entries;
  for (ByteReader in = reader(Feature::build_id); in.remaining() > 0;) {
    in.take(sizeof(RecordType));
    const auto misc = in.read<uint16_t>();
    ByteReader entry(in.take(in.read<uint16_t>() - sizeof(RecordHeader)), order_);
    const auto pid = entry.read<int32_t>();
    const ByteSpan id = entry.take(build_id_field_size);
    if (!entry.ok()) break;
    const size_t size = misc & misc_flag::build_id_size ? static_cast<size_t>(id[BuildId::max_size]) : id.size();
    entries.push_back({static_cast<CpuMode>(misc & misc_flag::cpu_mode_mask), pid,
                       BuildId(id.first(std::min(size, id.size()))), std::string(text_until_nul(entry.rest()))});
  }
  return entries;
}

void Features::set_build_ids(std::span<const BuildIdEntry> entries) {
  ByteWriter out = rewrite(Feature::build_id);
  for (const BuildIdEntry& entry : entries) {
    const ByteSpan id = entry.build_id.bytes();
    const uint16_t misc = static_cast<uint16_t>(entry.cpu_mode) | misc_flag::build_id_size;
    const uint16_t size =
        sizeof(RecordHeader) + 4 + build_id_field_size + align_up(entry.path.size() + 1, feature_string_alignment);
    out.write<RecordHeader>({RecordType::build_id, misc, size});
    out.write<int32_t>(entry.pid);
    out.append(id);
    out.append_zeros(BuildId::max_size - id.size());
    out.write<std::array<uint8_t, 4>>({static_cast<uint8_t>(id.size())});
    out.write_padded_string(entry.path, feature_string_alignment);
  }
}

std::vector<std::string> Features::command_line() const {
  ByteReader in = reader(Feature::command_line);
  return read_list(in, read_feature_string);
}

void Features::set_command_line(std::span<const std::string> words) {
  ByteWriter out = rewrite(Feature::command_line);
  write_string_list(out, words);
}

std::vector<Event> Features::described_events() const {
  ByteReader in = reader(Feature::event_description);
  const auto count = in.read<uint32_t>();
  const auto attr_size = in.read<uint32_t>();
  std::vector<Event> events;
  while (events.size() < count && attr_size >= oldest_attr_size) {
    Event event{decode_attr(in.take(attr_size), order_)};
    const auto id_count = in.read<uint32_t>();
    event.name = read_feature_string(in);
    for (ByteReader ids(in.take_array(id_count, 8), order_); ids.remaining() > 0;) {
      event.ids.push_back(ids.read<uint64_t>());
    }
    if (!in.ok()) return {};
    events.push_back(std::move(event));
  }
  return events;
}

void Features::set_described_events(std::span<const Event> events) {
  uint32_t attr_size = oldest_attr_size;
  for (const Event& event : events) attr_size = std::max(attr_size, smallest_attr_size(event.attr));
  ByteWriter out = rewrite(Feature::event_description);
  out.write<uint32_t>(events.size());
  out.write<uint32_t>(attr_size);
  for (const Event& event : events) {
    Attr attr = event.attr;
    attr.size = attr_size;
    out.append(std::as_bytes(std::span(&attr, 1)).first(attr_size));
    out.write<uint32_t>(event.ids.size());
    write_feature_string(out, event.name);
    out.append(std::as_bytes(std::span(event.ids)));
  }
}

std::vector<EventGroup> Features::groups() const {
  ByteReader in = reader(Feature::group_description);
  return read_list(in, [](ByteReader& item) {
    return EventGroup{read_feature_string(item), item.read<uint32_t>(), item.read<uint32_t>()};
  });
}

void Features::set_groups(std::span<const EventGroup> groups) {
  ByteWriter out = rewrite(Feature::group_description);
  out.write<uint32_t>(groups.size());
  for (const EventGroup& group : groups) {
    write_feature_string(out, group.name);
    out.write<uint32_t>(group.leader);
    out.write<uint32_t>(group.size);
  }
}

std::optional<CpuCount> Features::cpu_count() const {
  ByteReader in = reader(Feature::cpu_count);
  const CpuCount count{in.read<uint32_t>(), in.read<uint32_t>()};
  return in.ok() ? std::optional(count) : std::nullopt;
}

void Features::set_cpu_count(CpuCount count) { rewrite(Feature::cpu_count).write<CpuCount>(count); }

// The section grew twice: by each CPU's core and socket, and then by dies. Older ones just end early.
CpuTopology Features::cpu_topology() const {
  ByteReader in = reader(Feature::cpu_topology);
  CpuTopology topology{read_list(in, read_feature_string), read_list(in, read_feature_string)};
  ByteReader places(in.take_array(cpu_count().value_or(CpuCount()).available, 8), order_);
  while (places.remaining() > 0) topology.places.push_back({places.read<int32_t>(), places.read<int32_t>()});
  topology.die_cpus = read_list(in, read_feature_string);
  if (!topology.die_cpus.empty() && in.remaining() >= 4 * topology.places.size()) {
    for (CpuTopology::Cpu& place : topology.places) place.die = in.read<int32_t>();
  }
  return topology;
}

void Features::set_cpu_topology(const CpuTopology& topology) {
  ByteWriter out = rewrite(Feature::cpu_topology);
  write_string_list(out, topology.socket_cpus);
  write_string_list(out, topology.core_cpus);
  for (const CpuTopology::Cpu& place : topology.places) out.write<std::array<int32_t, 2>>({place.core, place.socket});
  if (topology.die_cpus.empty()) return;
  write_string_list(out, topology.die_cpus);
  for (const CpuTopology::Cpu& place : topology.places) out.write<int32_t>(place.die);
}

std::vector<NumaNode> Features::numa_nodes() const {
  ByteReader in = reader(Feature::numa_topology);
  return read_list(in, [](ByteReader& item) {
    return NumaNode{item.read<uint32_t>(), item.read<uint64_t>(), item.read<uint64_t>(), read_feature_string(item)};
  });
}

void Features::set_numa_nodes(std::span<const NumaNode> nodes) {
  ByteWriter out = rewrite(Feature::numa_topology);
  out.write<uint32_t>(nodes.size());
  for (const NumaNode& node : nodes) {
    out.write<uint32_t>(node.number);
    out.write<uint64_t>(node.total_kb);
    out.write<uint64_t>(node.free_kb);
    write_feature_string(out, node.cpus);
  }
}

std::vector<PmuMapping> Features::pmu_mappings() const {
  ByteReader in = reader(Feature::pmu_mappings);
  return read_list(in, [](ByteReader& item) { return PmuMapping{item.read<uint32_t>(), read_feature_string(item)}; });
}

void Features::set_pmu_mappings(std::span<const PmuMapping> mappings) {
  ByteWriter out = rewrite(Feature::pmu_mappings);
  out.write<uint32_t>(mappings.size());
  for (const PmuMapping& mapping : mappings) {
    out.write<uint32_t>(mapping.type);
    write_feature_string(out, mapping.name);
  }
}

Result<uint64_t> Features::time_of_day_offset() const {
  ByteReader in = reader(Feature::clock_data);
  in.read<uint64_t>();  // The version, and which clock it is.
  const auto wall = in.read<uint64_t>(), clock = in.read<uint64_t>();
  if (in.ok()) return wall - clock;
  return fail("cannot tell the time of day", "the recording does not relate its clock to it", "record with -k mono");
}

std::optional<TimeSpan> Features::sample_time() const {
  ByteReader in = reader(Feature::sample_time);
  const TimeSpan span{in.read<uint64_t>(), in.read<uint64_t>()};
  return in.ok() ? std::optional(span) : std::nullopt;
}

void Features::set_sample_time(TimeSpan span) { rewrite(Feature::sample_time).write<TimeSpan>(span); }

}  // namespace sonde::perfdata
