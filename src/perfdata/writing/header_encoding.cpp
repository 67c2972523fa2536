#include "perfdata/writing/header_encoding.h"

#include <fmt/format.h>

#include "perfdata/side_band.h"

namespace sonde::perfdata {
namespace {

// The longest body that is a multiple of eight bytes.
constexpr size_t longest_record_body = (max_record_size - sizeof(RecordHeader)) / 8 * 8;

uint32_t common_attr_size(std::span<const Event> events) {
  uint32_t size = oldest_attr_size;
  for (const Event& event : events) size = std::max(size, smallest_attr_size(event.attr));
  return size;
}

void append_sized_attr(ByteWriter& writer, Attr attr, uint32_t size) {
  attr.size = size;
  writer.append(std::as_bytes(std::span(&attr, 1)).first(size));
}

void append_padded(ByteWriter& writer, ByteSpan bytes) {
  writer.append(bytes);
  writer.append_zeros(align_up(bytes.size(), 8) - bytes.size());
}

void append_preamble(ByteWriter& writer, const Features& features) {
  writer.write<uint64_t>(preamble_magic);
  writer.write<uint32_t>(preamble_version);
  writer.write<uint32_t>(features.sections().size());
  for (const auto& [feature, bytes] : features.sections()) {
    writer.write<Feature>(feature);
    writer.write<uint32_t>(0);
    writer.write<uint64_t>(bytes.size());
    append_padded(writer, bytes);
  }
}

Result<> append_attr_records(std::span<const Event> events, Bytes& out) {
  // From a pipe, perf 6.1 takes an attr of its own size whatever the stated one, and would read ids as its last fields.
  constexpr uint32_t attr_size_of_perf_6_1 = 128;
  const uint32_t attr_size = std::max(common_attr_size(events), attr_size_of_perf_6_1);
  const size_t max_ids = (longest_record_body - attr_size) / sizeof(uint64_t);
  for (const Event& event : events) {
    // A lone event needs no ids to be told apart.
    if (event.ids.size() > max_ids && events.size() > 1) {
      return fail(fmt::format("cannot describe event '{}' in a pipe", event.name),
                  fmt::format("it is open {} times, and the format has room for {}", event.ids.size(), max_ids),
                  "write a file instead");
    }
    Bytes body;
    ByteWriter writer(body);
    append_sized_attr(writer, event.attr, attr_size);
    writer.append(std::as_bytes(std::span(event.ids).first(std::min(event.ids.size(), max_ids))));
    encode_record(RecordType::attr, 0, body, out);
  }
  return {};
}

void append_name_records(std::span<const Event> events, Bytes& out) {
  constexpr uint64_t name_update = 2;
  for (const Event& event : events) {
    if (event.ids.empty()) continue;
    Bytes body;
    ByteWriter writer(body);
    writer.write<uint64_t>(name_update);
    writer.write<uint64_t>(event.ids.front());
    writer.write_padded_string(std::string_view(event.name).substr(0, longest_record_body / 2), 8);
    encode_record(RecordType::event_update, 0, body, out);
  }
}

void append_feature_records(const Features& features, Bytes& out) {
  for (const auto& [feature, bytes] : features.sections()) {
    // perf 6.1 gives up on a pipe at a feature that it does not know. Two others have records of their own.
    if (feature > Feature::pmu_caps || feature == Feature::tracing_data || feature == Feature::build_id) continue;
    if (sizeof(uint64_t) + bytes.size() > longest_record_body) continue;
    Bytes body;
    ByteWriter writer(body);
    writer.write<uint64_t>(static_cast<uint64_t>(feature));
    writer.append(bytes);
    encode_record(RecordType::feature, 0, body, out);
  }
}

void append_tracing_data_record(ByteSpan data, Bytes& out) {
  const uint64_t size_and_padding = align_up(data.size(), 8);
  const std::array<uint32_t, 2> body{static_cast<uint32_t>(size_and_padding), 0};
  encode_record(RecordType::tracing_data, 0, std::as_bytes(std::span(body)), out);
  ByteWriter writer(out);
  append_padded(writer, data);
}

}  // namespace

Bytes encode_file_start(std::span<const Event> events, const Features& features) {
  Bytes out;
  ByteWriter writer(out);
  const uint32_t attr_size = common_attr_size(events);
  FileHeader header{.attr_entry_size = attr_size + sizeof(FileSection)};
  writer.write<FileHeader>(header);
  for (const Event& event : events) writer.append(std::as_bytes(std::span(event.ids)));

  header.attrs = {writer.size(), events.size() * header.attr_entry_size};
  FileSection ids{sizeof(FileHeader), 0};
  for (const Event& event : events) {
    ids = {ids.offset + ids.size, event.ids.size() * sizeof(uint64_t)};
    append_sized_attr(writer, event.attr, attr_size);
    writer.write<FileSection>(ids);
  }
  append_preamble(writer, features);
  header.data.offset = writer.size();
  writer.patch<FileHeader>(0, header);
  return out;
}

Bytes encode_file_end(const Features& features, FileHeader& header) {
  Bytes out;
  ByteWriter writer(out);
  uint64_t offset = header.data.offset + header.data.size + features.sections().size() * sizeof(FileSection);
  for (const auto& [feature, bytes] : features.sections()) {
    const auto bit = static_cast<uint32_t>(feature);
    header.feature_bits.at(bit / 64) |= 1ULL << bit % 64;
    writer.write<FileSection>({offset, bytes.size()});
    offset += bytes.size();
  }
  for (const auto& [feature, bytes] : features.sections()) writer.append(bytes);
  return out;
}

Result<Bytes> encode_pipe_start(std::span<const Event> events, const Features& features) {
  Bytes out;
  ByteWriter(out).write<std::array<uint64_t, 2>>({file_magic, pipe_header_size});
  SONDE_TRY(append_attr_records(events, out));
  append_feature_records(features, out);
  append_name_records(events, out);
  if (features.has(Feature::tracing_data)) append_tracing_data_record(features.bytes(Feature::tracing_data), out);
  return out;
}

Bytes encode_pipe_end(const Features& features) {
  // The section's entries are records already, but in a stream perf 7.2 insists on a multiple of eight bytes.
  Features native;
  native.set_build_ids(features.build_ids());
  Bytes out;
  for_each_record(native.bytes(Feature::build_id),
                  [&out](Record entry) { encode_record(RecordType::build_id, entry.misc(), entry.body(), out); });
  return out;
}

}  // namespace sonde::perfdata
