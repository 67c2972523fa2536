#include "perfdata/extension_record.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "perfdata/side_band.h"

namespace sonde::perfdata {
namespace {

constexpr uint64_t extension_magic = 0x54584545444e4f53;  // "SONDEEXT".
constexpr uint16_t extension_version = 1;
constexpr size_t min_event_type_body = 72;  // perf warns of a shorter one.

}  // namespace

bool is_extension(Record record) {
  if (record.type() != RecordType::event_type) return false;
  const auto magic = ByteReader(record.body()).read<uint64_t>();
  return magic == extension_magic || magic == first_command_line_magic;
}

std::optional<ByteSpan> extension_payload(Record record, ExtensionKind kind) {
  if (record.type() != RecordType::event_type) return std::nullopt;
  ByteReader reader(record.body());
  if (reader.read<uint64_t>() != extension_magic || reader.read<uint16_t>() != static_cast<uint16_t>(kind) ||
      reader.read<uint16_t>() != extension_version) {
    return std::nullopt;
  }
  const ByteSpan payload = reader.take(reader.read<uint32_t>());
  return reader.ok() ? std::optional(payload) : std::nullopt;
}

void encode_extension(ExtensionKind kind, ByteSpan payload, const Origin& origin, const SampleLayout& layout,
                      Bytes& out) {
  Bytes body;
  ByteWriter writer(body);
  writer.write<uint64_t>(extension_magic);
  writer.write<uint16_t>(static_cast<uint16_t>(kind));
  writer.write<uint16_t>(extension_version);
  writer.write<uint32_t>(payload.size());
  writer.append(payload);
  body.resize(std::max<size_t>(align_up(body.size(), 8), min_event_type_body));
  layout.encode_trailer(origin, body);
  encode_record(RecordType::event_type, 0, body, out);
}

void Unsampled::add(const Unsampled& later) {
  counted += later.counted;
  missed = static_cast<int64_t>(static_cast<uint64_t>(missed) + static_cast<uint64_t>(later.missed));
  unit = later.unit;
}

double Unsampled::share() const {
  return counted == 0 ? 0 : std::clamp(static_cast<double>(missed) / static_cast<double>(counted), 0.0, 1.0);
}

bool Unsampled::matters() const {
  constexpr int64_t min_nanoseconds = 30'000'000, min_cycles = 100'000'000;
  return share() >= 0.1 && missed >= (unit == Unit::cycles ? min_cycles : min_nanoseconds);
}

std::optional<Unsampled> decode_unsampled(Record record) {
  const auto payload = extension_payload(record, ExtensionKind::unsampled);
  if (!payload) return std::nullopt;
  ByteReader reader(*payload);
  const Unsampled unsampled{reader.read<uint64_t>(), reader.read<int64_t>(), Unsampled::Unit{reader.read<uint64_t>()}};
  return reader.ok() && unsampled.unit <= Unsampled::Unit::cycles ? std::optional(unsampled) : std::nullopt;
}

void encode_unsampled(const Unsampled& unsampled, const Origin& origin, const SampleLayout& layout, Bytes& out) {
  encode_extension(ExtensionKind::unsampled, std::as_bytes(std::span(&unsampled, 1)), origin, layout, out);
}

}  // namespace sonde::perfdata
