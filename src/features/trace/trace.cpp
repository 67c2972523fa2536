// `trace` and `trace record`.

#include <fnmatch.h>

#include <fmt/format.h>

#include "base/text.h"
#include "command/record_command.h"
#include "command/recording_notes.h"
#include "command/result_file.h"
#include "features/trace/live_trace.h"
#include "features/trace/syscall_capture.h"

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
  settings.shown_processes = {options.target.pids.begin(), options.target.pids.end()};
  settings.shown_threads = {options.target.tids.begin(), options.target.tids.end()};
  if (options.call_graph && options.call_graph->mode == events::CallGraph::Mode::none) settings.max_frames = 0;
  Tracer tracer(std::move(settings), std::move(roles), table, formats, *recording, *SONDE_TRY(open_output()));
  SONDE_TRY(recording->run(tracer.pass()));
  tracer.finish();
  command::note_gaps(*recording, context.notes);
  return {};
}

class TraceRecord : public command::RecordCommand {
 public:
  TraceRecord() = default;
  explicit TraceRecord(TraceRequests requests) : requests_(std::move(requests)) {}

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    capture::SessionOptions& session = settings().session;
    if (session.per_thread) return fail_usage("--per-thread is not supported here", "paths are copied on each CPU");
    requests_.lists.insert(requests_.lists.end(), session.selection.requests.begin(), session.selection.requests.end());
    if (!requests_.syscalls) requests_.syscalls = true;
    settings().target.join_cgroups();
    SyscallCapture& calls = SyscallCapture::add_to(settings(), context.kernel, context.notes);
    calls.kernel_frames = true;
    SONDE_TRY(calls.request_events(session, SONDE_TRY(calls.choose(requests_)), SyscallCapture::Purpose::recording));
    return command::RecordCommand::run(command, context);
  }

 private:
  TraceRequests requests_;
};

class Trace : public Command {
 public:
  cli::OptionTable options() override { return options_.table(); }
  cli::OptionTable config_keys() override { return options_.config_keys(); }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (!command.empty() && command.front() == "record") return record(command.subspan(1), context);
    SONDE_TRY(options_.settle(!command.empty()));
    if (options_.input.input) SONDE_TRY(options_.target.check_suits_recording());
    const auto open = [&] { return open_output(context); };
    const Exit exit = SONDE_TRY(options_.input.input ? trace_recording(options_, open, context)
                                                     : trace_live(options_, command, open, context));
    if (const Result<> written = out_->flush(); !written && !out_->reader_left()) return Failure(written.error());
    return exit;
  }

 private:
  // As in `trace -F all record COMMAND`, since -F means something else to `record`.
  Result<Exit> record(std::span<const std::string> words, Context& context) {
    const capture::TargetOptions& target = options_.target;
    if (options_.output || options_.call_graph || options_.ring_bytes || target.all_cpus || target.cpus ||
        target.names_tasks() || !target.cgroups.empty()) {
      return fail_usage("only -e, --filter, -F and --syscalls may come before 'record'", {},
                        "put the other options after it");
    }
    TraceRecord recorder(options_.requests);
    return recorder.run(SONDE_TRY(cli::parse_options(recorder.options(), words, cli::Operands::end_the_options)),
                        context);
  }

  Result<Output*> open_output(Context& context) {
    if (!options_.output || options_.output == "-") return out_ = options_.output ? &context.out : &context.err;
    const std::vector<std::string> inputs = options_.input.input ? options_.input.files() : std::vector<std::string>();
    file_.emplace(
        SONDE_TRY(command::ResultFile::open(*options_.output, inputs, command::ResultFile::Previous::keep_as_old)));
    SONDE_TRY(file_->start());
    return out_ = &to_file_.emplace(file_->fd());
  }

  TraceOptions options_;
  std::optional<command::ResultFile> file_;
  std::optional<Output> to_file_;
  Output* out_ = nullptr;
};

}  // namespace

extern const CommandInfo trace_command{"trace",
                                       "[--] [COMMAND...]",
                                       "Show system calls, tracepoints and page faults as they happen",
                                       make_command<Trace>,
                                       cli::Operands::end_the_options,
                                       true};
extern const CommandInfo trace_record_command{"trace record", "[--] [COMMAND...]",
                                              "Record system calls and their paths into a file, for 'trace -i'",
                                              make_command<TraceRecord>, cli::Operands::end_the_options};

}  // namespace sonde::features
