// What the user asks of events: which ones, on what, and how they are sampled.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"

namespace sonde::events {

// One -e, with the options that follow it.
struct EventRequest {
  std::string text;
  std::string filter;  // For the last event of the text.

  void add_filter(std::string_view more);  // An event must pass all that are added.
};

struct Selection {
  std::vector<EventRequest> requests;  // Empty for the default.
  bool all_user = false;
  bool all_kernel = false;
  std::string cpu_type;     // On a hybrid machine, only this PMU: "atom" or "cpu_atom".
  std::string json_folder;  // Event and metric definitions. SONDE_EVENTS_DIR applies if this is empty.
};

// Each event is opened for each thread on each CPU.
struct Targets {
  std::vector<int> cpus;             // Empty to follow the threads wherever they run. Inherited rings need CPUs.
  std::vector<int> threads;          // Empty for whatever runs on the CPUs.
  std::vector<std::string> cgroups;  // One for all events, or one each in order, where "" is none.
  bool inherit = true;               // New threads and children of the threads count too.
  bool starts_at_exec = false;       // Otherwise, by OpenedEvents::set_enabled.
};

struct CallGraph {
  enum class Mode { none, fp, dwarf, lbr };
  Mode mode = Mode::none;
  uint32_t stack_bytes = 8192;  // Copied with each sample, for dwarf.
  uint16_t max_frames = 0;      // For fp. 0 is the kernel's limit.
};

struct Sampling {
  static constexpr uint64_t highest_frequency = UINT64_MAX;  // -F max.

  std::optional<uint64_t> frequency;
  std::optional<uint64_t> period;
  uint64_t default_frequency = 4000;
  bool strict_frequency = false;
  CallGraph call_graph;

  uint64_t fields = 0;             // perfdata::sample_field bits beyond the usual. `weight` becomes the machine's form.
  uint64_t fields_if_allowed = 0;  // Left out, with a note, for a user who may not have them.
  uint64_t without_fields = 0;     // For --no-timestamp and --no-period.
  uint64_t branch_kinds = 0;       // perfdata::branch_kind bits.
  std::optional<std::string> user_registers, interrupt_registers;  // Names; empty text for all.
  std::optional<int32_t> clock_id;

  bool thread_counts = false;  // -s.
  bool context_switches = false;
  bool namespaces = false;
  bool all_cgroups = false;
  bool build_id_in_maps = true;
  bool bpf_events = true;
  // The events start disabled or get paused, so a dummy event that is always on follows the maps.
  bool separate_tracking = false;
};

// A wildcard or a hybrid machine can make several events of one that was written.
Result<size_t> count_written_events(const Selection& selection);

// -e, --filter, --exclude-perf, --all-user, --all-kernel and --events-dir.
cli::OptionTable selection_options(Selection& selection);

// -F, -c, --strict-freq, -k, -d, -W, -T, -P, -R, -s, -b, -j, -I, --user-regs, --sample-cpu, --sample-identifier,
// --phys-data, --data-page-size, --code-page-size, --transaction, --switch-events, --namespaces, --all-cgroups,
// --buildid-mmap and --no-bpf-event. Call graphs are left to the command.
cli::OptionTable sampling_options(Sampling& sampling);

// "fp[,FRAMES]", "dwarf[,BYTES]", "lbr" or "no". The error is one for an option's handler.
Result<CallGraph> parse_call_graph(std::string_view text);

}  // namespace sonde::events
