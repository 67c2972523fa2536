// The options that every command which resolves a recording shares.
#pragma once
#include "command/command.h"
#include "resolve/recording.h"

namespace sonde::command {

// For the value of --heap, which may be empty.
Result<perfdata::HeapView> parse_heap_view(std::string_view text);

struct InputOptions {
  std::optional<std::string> input;
  resolve::RecordingOptions recording;
  std::optional<std::string> itrace;
  bool decodes_traces = false;  // As itrace_option() makes it.
  bool leaves_traces = false;
  bool lists_samples = false;  // Which decides what is made of a trace, unless --itrace says.

  // -i, -f, -k, --kallsyms, --symfs, --demangle and --no-itrace.
  cli::OptionTable table();
  cli::Option heap_option();
  cli::Option itrace_option();
  cli::OptionTable switch_options();  // --switch-on, --switch-off and --show-on-off-events.
  // That of -i; else standard input if it is a pipe; else perf.data.
  std::string path() const;
  // All that these options name to be read.
  std::vector<std::string> files() const { return {path(), recording.search.vmlinux, recording.search.kallsyms}; }
  Result<std::shared_ptr<resolve::Recording>> open(Context& context);
};

}  // namespace sonde::command
