// The one record in which sonde says what perf's format has no place for. It has the type EVENT_TYPE, which perf
// stopped writing in 2013 and still steps over in silence. Unlike the recorder's other records it ends in the kernel's
// trailer, so it has a time.
//
//   header | magic (8) | kind (2) | version (2) | size (4) | payload, padded | trailer
//
// What belongs to one sample is in that sample's AUX field, framed alike, where nothing can part the two.
#pragma once
#include "base/build_id.h"
#include "perfdata/sample.h"

namespace sonde::perfdata {

enum class ExtensionKind : uint16_t {
  unknown,
  command_line,
  unsampled,
  mapped_file,
  runtime,
  waker,
  wait_part,
  script_function,
  heap_releases,
  awaited_lock
};

struct Extension {
  ExtensionKind kind = ExtensionKind::unknown;  // Also for a later version, whose payload means something else.
  ByteSpan payload;
};

// Takes the first off a record's body or an AUX field. Nothing if the bytes are not ours.
std::optional<Extension> take_extension(ByteSpan& bytes);
void append_extension(const Extension& extension, Bytes& out);

// The same for a whole record. Nothing if it is of another kind.
std::optional<ByteSpan> extension_payload(Record record, ExtensionKind kind);
void encode_extension(ExtensionKind kind, ByteSpan payload, const Origin& origin, const SampleLayout& layout,
                      Bytes& out);

bool is_extension(Record record);
// Whether the record has a place in time.
inline bool is_timed(Record record) { return is_from_kernel(record.type()) || is_extension(record); }

// Each decoder below gives nothing for any other record.

// How much of what the sampled event counted, since the last such record, is in the period of no sample.
struct Unsampled {
  enum class Unit : uint64_t { nanoseconds, cycles };

  uint64_t counted = 0;
  int64_t missed = 0;  // Below 0 where it corrects an earlier record.
  Unit unit = Unit::nanoseconds;

  void add(const Unsampled& later);
  double share() const;
  // Each thread ends part of the way through a period, so some is always missed.
  bool matters() const;
};
std::optional<Unsampled> decode_unsampled(Record record);
void encode_unsampled(const Unsampled& unsampled, const Origin& origin, const SampleLayout& layout, Bytes& out);

struct CommandLineRecord {
  static constexpr size_t max_bytes = 32 << 10;

  int32_t pid = 0;
  std::string_view words;  // Each ends in a NUL, except the last of a line that was cut.
};
std::optional<CommandLineRecord> decode_command_line(Record record);
void encode_command_line(const CommandLineRecord& line, const Origin& origin, const SampleLayout& layout, Bytes& out);

// A build id may be missing, or the same in two programs, and a path may be another machine's or a container's.
struct FileNote {
  // These three are as in the mappings that it is about.
  std::string_view path;
  BuildId build_id;
  uint64_t inode = 0;

  BuildId fingerprint;        // See image/fingerprint.h.
  bool is_foreign = false;    // The recorder had another file at that path, or none, as the process was in a container.
  bool is_exception = false;  // It is about the next mapping alone, and otherwise about all.
};
std::optional<FileNote> decode_file_note(Record record);
void encode_file_note(const FileNote& note, const Origin& origin, const SampleLayout& layout, Bytes& out);

// A process that may generate code. Process ids are used again, and nobody removes the files that are named after them.
struct RuntimeNote {
  int32_t pid = 0;
  int32_t own_pid = 0;      // As its own pid namespace numbers it.
  bool is_foreign = false;  // It has another number or another /tmp than the recorder sees.
  uint64_t born = 0;        // No later than its start, in nanoseconds since 1970.
  BuildId copy_id;          // From which the ids of the copies of its files follow.
};
std::optional<RuntimeNote> decode_runtime_note(Record record);
void encode_runtime_note(const RuntimeNote& note, const Origin& origin, const SampleLayout& layout, Bytes& out);

// A function of a script, and the made-up addresses that stand for it. See image/script/script_image.h.
struct ScriptFunctionRecord {
  uint64_t start = 0;
  uint32_t first_line = 0;
  uint32_t last_line = 0;
  std::string_view language;
  std::string_view name;
  std::string_view file;
};
std::optional<ScriptFunctionRecord> decode_script_function(Record record);
void encode_script_function(const ScriptFunctionRecord& function, const Origin& origin, const SampleLayout& layout,
                            Bytes& out);

}  // namespace sonde::perfdata
