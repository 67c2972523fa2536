#include "features/trace/recorded_trace.h"

#include <fnmatch.h>

#include <fmt/format.h>

#include "base/text.h"
#include "command/recording_notes.h"

namespace sonde::features {
namespace {

using RoleKind = EventRole::Kind;

bool is_recorded_as(const perfdata::Event& event, const std::string& pattern) {
  return ::fnmatch(pattern.c_str(), event.name.c_str(), 0) == 0 || event.name.starts_with(pattern + ':') ||
         event.name.starts_with(pattern + '/');
}

// With neither -e nor -F, all of the recording's events are shown.
Result<> keep_chosen_events(const TraceChoice& choice, const perfdata::EventTable& events,
                            std::vector<EventRole>& roles, Notes& notes) {
  for (EventRole& role : roles) role.has_lines = false;
  for (const events::EventRequest& request : choice.events) {
    if (!request.filter.empty()) return fail_usage("--filter cannot be combined with -i", "the kernel applies filters");
    bool is_found = false;
    for (uint32_t i = 0; i < events.size(); ++i) {
      if (is_recorded_as(events[i], request.text)) roles[i].has_lines = is_found = true;
    }
    if (!is_found) {
      notes.warn({fmt::format("the recording has no event '{}'", printable(request.text)),
                  {},
                  "'sonde evlist' lists those that it has"});
    }
  }
  return {};
}

}  // namespace

Result<Exit> trace_recording(TraceOptions& options, const OpenTraceOutput& open_output, Context& context) {
  const auto recording = SONDE_TRY(options.input.open(context));
  const perfdata::Metadata& metadata = recording->metadata();
  const tracepoints::Formats formats(metadata.features.bytes(perfdata::Feature::tracing_data), context.notes);
  std::vector<EventRole> roles = assign_roles(metadata.events, formats);
  const auto is_traced = [](const EventRole& role) {
    return role.tracepoint || role.kind == RoleKind::minor_fault || role.kind == RoleKind::major_fault;
  };
  if (std::ranges::none_of(roles, is_traced)) {
    return fail(fmt::format("cannot trace {}", metadata.path), "it has no system calls, tracepoints or page faults",
                "make one with 'sonde trace record', or read this one with 'sonde script'");
  }

  std::string machine = metadata.features.text(perfdata::Feature::arch);
  if (machine.empty()) machine = context.kernel.architecture();
  const tracepoints::SyscallTable table(machine);
  if (table.empty()) {
    context.notes.warn(
        {"system calls will show as numbers", fmt::format("this build has no table for {}", printable(machine))});
  }
  const TraceChoice choice = SONDE_TRY(choose_trace_events(options.requests, table, [&](const std::string& word) {
    return std::ranges::any_of(metadata.events.all(), [&](const auto& event) { return is_recorded_as(event, word); });
  }));
  if (!options.requests.lists.empty() || !choice.events.empty()) {
    SONDE_TRY(keep_chosen_events(choice, metadata.events, roles, context.notes));
  }

  TraceSettings settings = options.settings;
  settings.calls = choice.calls;
  settings.names_descriptors = settings.shows_lines;
  settings.shown_processes = {options.target.pids.begin(), options.target.pids.end()};
  settings.shown_threads = {options.target.tids.begin(), options.target.tids.end()};
  if (options.call_graph && options.call_graph->mode == events::CallGraph::Mode::none) settings.max_frames = 0;
  Tracer tracer(std::move(settings), std::move(roles), table, formats, *recording, *SONDE_TRY(open_output()));
  SONDE_TRY(recording->run(tracer.pass()));
  tracer.finish();
  command::note_gaps(*recording, context.notes);
  return {};
}

}  // namespace sonde::features
