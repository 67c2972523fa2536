#include "perfdata/command_line_record.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::perfdata {

std::optional<CommandLineRecord> decode_command_line(Record record) {
  if (record.type() != RecordType::event_type) return std::nullopt;
  const auto payload = extension_payload(record, ExtensionKind::command_line);
  ByteReader reader(payload.value_or(record.body()));
  if (!payload && reader.read<uint64_t>() != first_command_line_magic) return std::nullopt;
  const CommandLineRecord line{reader.read<int32_t>(), as_text(reader.take(reader.read<uint32_t>()))};
  return reader.ok() ? std::optional(line) : std::nullopt;
}

void encode_command_line(const CommandLineRecord& line, const Origin& origin, const SampleLayout& layout, Bytes& out) {
  const std::string_view words = line.words.substr(0, CommandLineRecord::max_bytes);
  Bytes payload;
  ByteWriter writer(payload);
  writer.write<int32_t>(line.pid);
  writer.write<uint32_t>(words.size());
  writer.append(as_bytes(words));
  encode_extension(ExtensionKind::command_line, payload, origin, layout, out);
}

}  // namespace sonde::perfdata
