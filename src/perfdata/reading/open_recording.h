// Finds a recording's parts, and reads what lies outside its records.
#pragma once
#include <sys/stat.h>

#include <deque>

#include "base/notes.h"
#include "perfdata/metadata.h"
#include "perfdata/reading/input.h"

namespace sonde::perfdata {

struct RecordSource {
  std::string name;
  std::unique_ptr<Input> input;
  bool known_cut = false;  // A warning has already said that it ends early.
  struct stat status{};    // Of its file, as it was opened.
};

struct OpenedRecording {
  Metadata metadata;  // For a pipe, not described yet.
  std::deque<RecordSource> sources;
  uint64_t total_bytes = 0;
};

Result<OpenedRecording> open_recording(const std::string& path, bool force, Notes& notes);

}  // namespace sonde::perfdata
