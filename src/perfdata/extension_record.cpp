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
constexpr uint32_t note_is_foreign = 1, note_is_exception = 2;

// Format version 1 had a magic for each kind, directly followed by the payload.
constexpr std::pair<std::string_view, ExtensionKind> first_magics[] = {{"SONDECMD", ExtensionKind::command_line},
                                                                       {"WAKE", ExtensionKind::waker}};

std::optional<Extension> extension_of(Record record) {
  ByteSpan body = record.body();
  return record.type() == RecordType::event_type ? take_extension(body) : std::nullopt;
}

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

std::optional<Extension> take_extension(ByteSpan& bytes) {
  ByteReader reader(bytes);
  if (reader.read<uint64_t>() != extension_magic) {
    for (const auto& [magic, kind] : first_magics) {
      if (as_text(bytes).starts_with(magic)) return Extension{kind, std::exchange(bytes, {}).subspan(magic.size())};
    }
    return std::nullopt;
  }
  const auto kind = reader.read<uint16_t>(), version = reader.read<uint16_t>();
  const ByteSpan payload = reader.take(reader.read<uint32_t>());
  const bool is_known = reader.ok() && version == extension_version;
  reader.take(align_up(payload.size(), 8) - payload.size());
  bytes = reader.rest();
  return is_known ? Extension{ExtensionKind{kind}, payload} : Extension();
}

void append_extension(const Extension& extension, Bytes& out) {
  ByteWriter writer(out);
  writer.write<uint64_t>(extension_magic);
  writer.write<ExtensionKind>(extension.kind);
  writer.write<uint16_t>(extension_version);
  writer.write<uint32_t>(extension.payload.size());
  writer.append(extension.payload);
  writer.append_zeros(align_up(extension.payload.size(), 8) - extension.payload.size());
}

std::optional<ByteSpan> extension_payload(Record record, ExtensionKind kind) {
  const std::optional<Extension> extension = extension_of(record);
  return extension && extension->kind == kind ? std::optional(extension->payload) : std::nullopt;
}

void encode_extension(ExtensionKind kind, ByteSpan payload, const Origin& origin, const SampleLayout& layout,
                      Bytes& out) {
  Bytes body;
  append_extension({kind, payload}, body);
  body.resize(std::max(body.size(), min_event_type_body));
  layout.encode_trailer(origin, body);
  encode_record(RecordType::event_type, 0, body, out);
}

bool is_extension(Record record) { return extension_of(record).has_value(); }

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

std::optional<CommandLineRecord> decode_command_line(Record record) {
  const auto payload = extension_payload(record, ExtensionKind::command_line);
  if (!payload) return std::nullopt;
  ByteReader reader(*payload);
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

std::optional<ScriptFunctionRecord> decode_script_function(Record record) {
  const auto payload = extension_payload(record, ExtensionKind::script_function);
  if (!payload) return std::nullopt;
  ByteReader reader(*payload);
  const ScriptFunctionRecord function{reader.read<uint64_t>(), reader.read<uint32_t>(), reader.read<uint32_t>(),
                                      reader.read_c_string(),  reader.read_c_string(),  reader.read_c_string()};
  return reader.ok() ? std::optional(function) : std::nullopt;
}

void encode_script_function(const ScriptFunctionRecord& function, const Origin& origin, const SampleLayout& layout,
                            Bytes& out) {
  Bytes payload;
  ByteWriter writer(payload);
  writer.write<uint64_t>(function.start);
  writer.write<uint32_t>(function.first_line);
  writer.write<uint32_t>(function.last_line);
  for (const std::string_view text : {function.language, function.name, function.file})
    writer.write_padded_string(text, 1);
  encode_extension(ExtensionKind::script_function, payload, origin, layout, out);
}

}  // namespace sonde::perfdata
