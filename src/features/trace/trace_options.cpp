#include "features/trace/trace_options.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/rings/ring_budget.h"
#include "cli/borrowed_options.h"
#include "cli/choice.h"

namespace sonde::features {
namespace {

// Calls come in bursts, so a ring must hold many more copies than for sampling.
constexpr uint32_t traced_stack_copy = 32 << 10;

}  // namespace

cli::OptionTable TraceOptions::event_options() {
  const cli::Action add_list = cli::with_value([this](std::string_view text) -> Result<> {
    requests.lists.push_back({std::string(text)});
    return {};
  });
  const auto add_filter = [this](std::string_view text) -> Result<> {
    if (requests.lists.empty())
      return cli::bad_value("no event comes before it", "put it after the -e of a tracepoint");
    requests.lists.back().add_filter(text);
    return {};
  };
  const auto set_faults = [this](std::string_view text) -> Result<> {
    const std::string kind = text.empty() ? "maj" : lower_case(trim(text));
    if (kind != "all" && kind != "maj" && kind != "min") {
      return cli::bad_value("it takes all, maj or min", "put -- before the command");
    }
    requests.major_faults |= kind != "min";
    requests.minor_faults |= kind != "maj";
    return {};
  };
  return {
      {'e', "event=LIST", add_list,
       "Trace these system calls and events, as in 'open*,sched:sched_switch'; '!read,write' is all calls but those"},
      {0, "expr=LIST", add_list, ""},
      {0, "filter=FILTER", cli::with_value(add_filter),
       "Keep only what passes this filter, for the tracepoint before it"},
      {'F', "pf=KIND", cli::with_value(set_faults, cli::Action::Takes::following_value),
       "Trace page faults: all, maj (the default) or min"},
      {0, "syscalls", &requests.syscalls, "Trace all system calls beside the events and faults"},
      capture::ring_size_option(&ring_bytes),
      {'D', "delay=MS", &delay_ms, "Start tracing after this time"},
  };
}

cli::OptionTable TraceOptions::line_options() {
  using Unit = SummaryStyle::Unit;
  const auto set_duration = [this](std::string_view text) -> Result<> {
    const double milliseconds = parse_real(trim(text)).value_or(-1);
    if (!(milliseconds >= 0 && milliseconds < 1e12)) return cli::bad_value("it is not a number of milliseconds");
    settings.min_duration = static_cast<uint64_t>(milliseconds * 1e6);
    return {};
  };
  const auto hide_tasks = [this](std::string_view text) -> Result<> {
    std::string list(text);
    std::ranges::replace_if(list, is_space, ',');  // As pidof and pgrep print them.
    for (const std::string_view item : split_list(list)) {
      const auto id = parse_unsigned(item);
      if (!id || *id > INT32_MAX) return cli::bad_value(fmt::format("'{}' is not a process or thread id", item));
      settings.hidden_tasks.insert(static_cast<int32_t>(*id));
    }
    return {};
  };
  return {
      {'o', "output=FILE", &output, "Write to this file instead of standard error; - is standard output"},
      {'s', "summary", &only_summary_, "Show only each thread's counts and times of calls"},
      {'S', "with-summary", &settings.shows_summary, "Show the calls, and then their summary"},
      {0, "errno-summary", &settings.summary.counts_errnos, "Count each error in the summary; alone, it implies -s"},
      {0, "summary-mode=UNIT",
       cli::choice<Unit>(&settings.summary.unit,
                         {{"thread", Unit::thread}, {"total", Unit::total}, {"cgroup", Unit::cgroup}}),
       "Summarize each thread (the default), each cgroup, or the total"},
      {0, "max-summary=N", &settings.summary.max_calls, "List only the N calls that took longest"},
      {0, "sched", &settings.sums_runtime, "Add the time on a CPU to the summary"},
      {0, "show-cpu", &settings.style.shows_cpus, "Show the CPU of each line"},
      {'T', "time", &settings.style.absolute_time, "Show the clock's times, not those since the first event"},
      {0, "comm", &settings.style.shows_names, "Show each thread's name before its id (the default)"},
      {0, "libtraceevent_print", &settings.style.uses_print_formats, "Show tracepoints as 'sonde script' does"},
      {0, "duration=MS", cli::with_value(set_duration), "Show only the calls that take at least this long"},
      {0, "failure", &settings.only_failures, "Show only the calls that fail"},
      {0, "max-events=N", &settings.max_lines, "Stop after showing this many calls and events"},
      {0, "filter-pids=LIST", cli::with_value(hide_tasks), "Leave out these processes and threads"},
  };
}

cli::OptionTable TraceOptions::stack_options() {
  const auto set_mode = [this](std::string_view text) -> Result<> {
    call_graph = SONDE_TRY(events::parse_call_graph(text));
    if (text.find(',') == std::string_view::npos) call_graph->stack_bytes = traced_stack_copy;
    return {};
  };
  return {
      {0, "call-graph=MODE", cli::with_value(set_mode, cli::Action::Takes::value, [this] { call_graph.emplace(); }),
       "Show stacks: dwarf[,BYTES] unwinds any code, fp follows frame pointers, lbr takes the CPU's call stack"},
      {0, "max-stack=N", &max_frames_, "Show at most this many frames; alone, it implies --call-graph dwarf"},
      {0, "min-stack=N", &settings.min_frames, "Show only what has at least this many frames; it implies the same"},
      {0, "kernel-syscall-graph", &settings.kernel_frames_of_calls, "Keep the kernel's frames in the stacks of calls"},
  };
}

cli::OptionTable TraceOptions::table() {
  const cli::OptionTable reading = cli::overriding(
      {{'i', "input=FILE", &input.input, "Show this recording, from 'trace record', instead of tracing"}},
      input.table());
  return event_options() + cli::overriding(reading, capture::target_options(target)) + line_options() +
         stack_options() + input.switch_options() +
         cli::OptionTable{{0, "sort-events", cli::ignored(), ""},  // Always done.
                          {0, "proc-map-timeout", cli::ignored(cli::Action::Takes::value), ""},
                          {0, "bpf-summary", cli::ignored(), ""}} +
         cli::refused_options("force-btf map-dump print-sample tool_stats");
}

cli::OptionTable TraceOptions::config_keys() {
  return {
      {0, "trace.show_timestamp", &settings.style.shows_times, "Start each line with its time"},
      {0, "trace.show_duration", &settings.style.shows_durations, "Show how long each call took"},
      {0, "trace.show_arg_names", &settings.style.arguments.shows_names, "Show the name of each argument"},
      {0, "trace.show_zeros", &settings.style.arguments.shows_zeros, "Show arguments that are zero"},
      {0, "trace.no_inherit", &target.no_inherit, "As --no-inherit"},
  };
}

Result<> TraceOptions::settle(bool has_command) {
  only_summary_ |= settings.summary.counts_errnos && !settings.shows_summary;
  settings.shows_summary |= only_summary_;
  settings.shows_lines = !only_summary_;
  if (settings.max_lines == 0) return fail_usage("--max-events must be at least 1");
  if (max_frames_) settings.max_frames = *max_frames_;
  if ((max_frames_ > size_t{0} || settings.min_frames > 0) && !call_graph)
    call_graph = {events::CallGraph::Mode::dwarf, traced_stack_copy};
  if (settings.sums_runtime && !settings.shows_summary)
    return fail_usage("--sched needs -s or -S", "it adds to the summary");
  if (input.input && delay_ms != 0) return fail_usage("-i cannot be combined with -D", "it shows what was recorded");
  // The calls that are switched off may change any descriptor.
  settings.names_descriptors = settings.shows_lines && input.recording.switches.empty();
  target.keep_to_named_threads();
  target.join_cgroups();
  if (input.input && (has_command || target.cpus || target.user || !target.cgroups.empty())) {
    return fail_usage("-i cannot be combined with a command, -C, -u or -G", "it shows what was recorded");
  }
  return {};
}

}  // namespace sonde::features
