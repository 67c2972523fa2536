// A live run into files, from the first event opened to the last byte written.
#pragma once
#include "capture/files/file_series.h"

namespace sonde::capture {

struct RecordOptions : LiveOptions {
  std::optional<std::string> output;
  FileOptions files;
  // Sampling is switched on and off in turn at these times from the start. Empty for on throughout.
  std::vector<std::chrono::milliseconds> switch_times;
  std::string control;
  bool waits_for_control = false;  // -D -1.
  bool latency = false;
  std::function<void()> started;  // If set, it is called once the file has its name, and can be read as it grows.
};

// The control command `evlist` answers on `err`.
Result<Exit> record(RecordOptions& options, const Host& host, std::span<const std::string> command, Output& err);
// The events that it would open, for --dry-run.
Result<events::OpenedEvents> rehearse_recording(RecordOptions& options, const Host& host,
                                                std::span<const std::string> command);

}  // namespace sonde::capture
