// The extension records that say what a mapping's own record cannot: which file it was, and which process.
#pragma once
#include "base/build_id.h"
#include "perfdata/extension_record.h"

namespace sonde::perfdata {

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

}  // namespace sonde::perfdata
