#include "perfdata/mapping_notes.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::perfdata {
namespace {

constexpr uint32_t note_is_foreign = 1, note_is_exception = 2;

void write_note_id(ByteWriter& writer, const BuildId& id) {
  writer.write<uint32_t>(id.bytes().size());
  writer.append(id.bytes());
  writer.append_zeros(BuildId::max_size - id.bytes().size());
}

BuildId read_note_id(ByteReader& reader) {
  const auto size = reader.read<uint32_t>();
  const ByteSpan bytes = reader.take(BuildId::max_size);
  return BuildId(bytes.first(std::min<size_t>(size, bytes.size())));
}

}  // namespace

std::optional<FileNote> decode_file_note(Record record) {
  const auto payload = extension_payload(record, ExtensionKind::mapped_file);
  if (!payload) return std::nullopt;
  ByteReader reader(*payload);
  FileNote note{
      .build_id = read_note_id(reader), .inode = reader.read<uint64_t>(), .fingerprint = read_note_id(reader)};
  const auto flags = reader.read<uint32_t>();
  note.is_foreign = (flags & note_is_foreign) != 0;
  note.is_exception = (flags & note_is_exception) != 0;
  note.path = as_text(reader.rest());
  return reader.ok() ? std::optional(note) : std::nullopt;
}

void encode_file_note(const FileNote& note, const Origin& origin, const SampleLayout& layout, Bytes& out) {
  Bytes payload;
  ByteWriter writer(payload);
  write_note_id(writer, note.build_id);
  writer.write<uint64_t>(note.inode);
  write_note_id(writer, note.fingerprint);
  writer.write<uint32_t>((note.is_foreign ? note_is_foreign : 0) | (note.is_exception ? note_is_exception : 0));
  writer.append(as_bytes(note.path));
  encode_extension(ExtensionKind::mapped_file, payload, origin, layout, out);
}

std::optional<RuntimeNote> decode_runtime_note(Record record) {
  const auto payload = extension_payload(record, ExtensionKind::runtime);
  if (!payload) return std::nullopt;
  ByteReader reader(*payload);
  const RuntimeNote note{reader.read<int32_t>(), reader.read<int32_t>(),
                         (reader.read<uint64_t>() & note_is_foreign) != 0, reader.read<uint64_t>(),
                         read_note_id(reader)};
  return reader.ok() ? std::optional(note) : std::nullopt;
}

void encode_runtime_note(const RuntimeNote& note, const Origin& origin, const SampleLayout& layout, Bytes& out) {
  Bytes payload;
  ByteWriter writer(payload);
  writer.write<int32_t>(note.pid);
  writer.write<int32_t>(note.own_pid);
  writer.write<uint64_t>(note.is_foreign ? note_is_foreign : 0);
  writer.write<uint64_t>(note.born);
  write_note_id(writer, note.copy_id);
  encode_extension(ExtensionKind::runtime, payload, origin, layout, out);
}

}  // namespace sonde::perfdata
