#include "perfdata/command_line_record.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "perfdata/side_band.h"

namespace sonde::perfdata {
namespace {

constexpr uint64_t command_line_magic = 0x444d4345444e4f53;  // "SONDECMD".
constexpr size_t least_event_type_body = 72;                 // perf warns of a shorter one.

}  // namespace

std::optional<CommandLineRecord> decode_command_line(Record record) {
  if (record.type() != RecordType::event_type) return std::nullopt;
  ByteReader reader(record.body());
  if (reader.read<uint64_t>() != command_line_magic) return std::nullopt;
  const CommandLineRecord line{reader.read<int32_t>(), as_text(reader.take(reader.read<uint32_t>()))};
  return reader.ok() ? std::optional(line) : std::nullopt;
}

void encode_command_line(const CommandLineRecord& line, const Origin& origin, const SampleLayout& layout, Bytes& out) {
  const std::string_view words = line.words.substr(0, CommandLineRecord::most_bytes);
  Bytes body;
  ByteWriter writer(body);
  writer.write<uint64_t>(command_line_magic);
  writer.write<int32_t>(line.pid);
  writer.write<uint32_t>(words.size());
  writer.write_padded_string(words, 8);
  body.resize(std::max(body.size(), least_event_type_body));
  layout.encode_trailer(origin, body);
  encode_record(RecordType::event_type, 0, body, out);
}

}  // namespace sonde::perfdata
