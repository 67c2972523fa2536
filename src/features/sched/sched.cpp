// `sched`: recording the scheduler's tracepoints, and the views of them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "command/dump.h"
#include "command/input_options.h"
#include "command/record_command.h"
#include "command/recording_notes.h"
#include "features/sched/sched_text.h"
#include "features/sched/sched_timeline.h"
#include "kernel/machine.h"
#include "resolve/sample_filter.h"

namespace sonde::features {

namespace {

// A task is woken and moved by whatever runs at that moment.
void hear_all_wakers(events::Plan& plan) {
  constexpr std::string_view names[] = {"sched:sched_waking", "sched:sched_wakeup", "sched:sched_migrate_task"};
  for (events::PlannedEvent& event : plan) {
    if (!std::ranges::count(names, event.name)) continue;
    event.follows_cpus = true;
    event.cgroup.clear();
    event.attr.inherit = event.attr.enable_on_exec = 0;
  }
}

class SchedRecord : public command::RecordCommand {
 public:
  cli::OptionTable options() override {
    // A copy of the stack at each switch would overrun the rings, and disturb what is being measured.
    return cli::overriding({{'g', "", &wants_stacks_, "Record where each task was, by frame pointers"}},
                           command::RecordCommand::options());
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    const bool has_waking = SONDE_TRY(kernel::has_tracepoint(context.kernel, "sched:sched_waking"));
    std::vector<std::string> names = {
        "sched:sched_switch",     "sched:sched_stat_runtime", "sched:sched_process_fork",
        "sched:sched_wakeup_new", "sched:sched_migrate_task", has_waking ? "sched:sched_waking" : "sched:sched_wakeup"};
    if (SONDE_TRY(kernel::has_tracepoint(context.kernel, "sched:sched_stat_wait")))
      names.insert(names.end(), {"sched:sched_stat_wait", "sched:sched_stat_sleep", "sched:sched_stat_iowait"});
    request_tracepoints(names);

    capture::RecordOptions& options = settings();
    if (wants_stacks_ && !options.stacks.has_mode) options.session.sampling.call_graph = {events::CallGraph::Mode::fp};
    // A task is switched in and woken while others run, so its own events do not tell of that.
    capture::TargetOptions& target = options.target;
    if (!target.names_tasks() && !target.cpus) target.all_cpus = true;
    // Where only some tasks are recorded, nothing else tells when one of them gets a CPU.
    if (target.names_tasks()) options.session.sampling.context_switches = true;
    if (target.names_tasks() || !target.cgroups.empty()) options.session.adjust_plan = hear_all_wakers;
    return command::RecordCommand::run(command, context);
  }

 private:
  bool wants_stacks_ = false;
};

cli::Action number_ranges(std::vector<int>& list) {
  return cli::with_value([&list](std::string_view text) -> Result<> {
    const auto parsed = parse_cpu_list(text);
    if (!parsed) return cli::bad_value("it is not a list such as 0-3,8");
    list = *parsed;
    return {};
  });
}

cli::Action task_ids(std::vector<int>& list) {
  return cli::with_value([&list](std::string_view text) -> Result<> {
    for (const std::string_view word : split_list(text)) {
      const auto id = parse_unsigned(word);
      if (!id || *id > INT32_MAX) return cli::bad_value("it is not a list of ids");
      list.push_back(static_cast<int>(*id));
    }
    return {};
  });
}

class SchedView : public Command {
 public:
  cli::OptionTable options() final {
    return input_.table() + own_options() + cli::OptionTable{command::dump_option(&dumps_)};
  }

  Result<Exit> run(std::span<const std::string>, Context& context) final {
    if (dumps_) return command::dump_recording(input_, context).map([] { return Exit(); });
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    SchedReader reader = SONDE_TRY(SchedReader::open(*recording, context.notes));
    context.page();
    SONDE_TRY(show(reader, *recording, context));
    if (context.out.flush()) command::note_gaps(*recording, context.notes);
    return {};
  }

 private:
  virtual cli::OptionTable own_options() = 0;
  virtual Result<> show(SchedReader& reader, resolve::Recording& recording, Context& context) = 0;

  command::InputOptions input_;
  bool dumps_ = false;
};

class SchedLatencyView : public SchedView {
  using Key = LatencyKey;

  cli::OptionTable own_options() override {
    return {
        {'s', "sort=KEYS", cli::with_value([this](std::string_view text) { return set_order(text); }),
         "Sort by avg, max, switch, runtime or pid; the first four in turn by default"},
        {'p', "pids", &by_task_, "A row for each thread instead of each name"},
        {'C', "CPU=N", &cpu_, "Only what ran on this CPU"},
    };
  }

  Result<> set_order(std::string_view text) {
    constexpr std::string_view names[] = {"avg", "max", "switch", "runtime", "pid"};
    order_.clear();
    for (const std::string_view word : split_list(text)) {
      const auto* found = std::ranges::find(names, lower_case(word));
      if (found == std::end(names))
        return cli::bad_value(fmt::format("'{}' is not a key", word), fmt::format("use {}", fmt::join(names, ", ")));
      order_.push_back(static_cast<Key>(found - names));
    }
    return {};
  }

  Result<> show(SchedReader& reader, resolve::Recording&, Context& context) override {
    SchedLatency latency(cpu_);
    SONDE_TRY(reader.read(latency));
    const std::vector<LatencyRow> rows = latency.rows(reader, !by_task_, order_);
    print_latencies(context.out, rows, reader.broken_switches(), latency.wakeups());
    if (rows.empty()) context.notes.note("no task was seen to be switched in");
    return {};
  }

  std::vector<Key> order_{Key::mean, Key::longest, Key::switches, Key::runtime};
  std::optional<uint32_t> cpu_;
  bool by_task_ = false;
};

class SchedTimehistView : public SchedView {
  cli::OptionTable own_options() override {
    return {
        {'s', "summary", &summary_only_, "Show only the sums for each task and CPU"},
        {'S', "with-summary", &summary_, "Show the sums after the rows"},
        {'w', "wakeups", &style_.wakeups, "Add a row for each wakeup"},
        {'M', "migrations", &style_.migrations, "Add a row for each move to another CPU"},
        {'n', "next", &style_.next, "Name the task that ran next"},
        {'V', "cpu-visual", &style_.cpu_visual, "Mark each row's CPU in a column of its own"},
        {'P', "pre-migrations", &style_.before_migration, "Show how much of each delay was spent on another CPU"},
        {0, "state", &style_.state, "Show the state in which each task left; in the sums, its waits by kind"},
        {0, "show-prio", &style_.priority, "Show priorities"},
        {'g', "call-graph", &stacks_, "Show where each task left, if stacks were recorded (the default)"},
        {0, "max-stack=N", &max_stack_, "Show about this many frames; 5 by default"},
        {'I', "idle-hist", &filter_.idle_only, "Only idle time, summed for the task that ran before it"},
        {'p', "pid=LIST", task_ids(filter_.pids), "Only these processes"},
        {'t', "tid=LIST", task_ids(filter_.tids), "Only these threads"},
        {'C', "cpu=LIST", number_ranges(filter_.cpus), "Only these CPUs"},
        {0, "prio=LIST", number_ranges(filter_.priorities), "Only tasks of these priorities, such as 0,100-119"},
        {0, "time=START,STOP", &time_, "Only this span, in seconds; either end may be left out"},
    };
  }

  Result<> show(SchedReader& reader, resolve::Recording& recording, Context& context) override {
    const perfdata::Features& features = recording.metadata().features;
    if (!time_.empty()) {
      const auto spans = SONDE_TRY(resolve::parse_time_spans(time_, features.sample_time()));
      if (spans.size() != 1) return fail_usage("cannot use --time", "it takes one span here");
      filter_.span = spans.front();
    }
    style_.rows = !summary_only_;
    style_.cpu_count =
        std::min(features.cpu_count().value_or(perfdata::CpuCount{4, 4}).available, SchedReader::max_cpus);
    SchedHistory history(filter_);
    TimehistPrinter printer(context.out, history, recording.frames(), style_);
    constexpr size_t scheduler_frames = 2;  // Usually at the top of each stack, and not shown.
    const bool needs_stacks = stacks_ && (style_.rows || filter_.idle_only);
    SONDE_TRY(reader.read(printer, needs_stacks ? max_stack_ + scheduler_frames : 0));
    if (summary_ || summary_only_)
      print_history_summary(context.out, history, reader, recording.frames(), style_.state);
    return {};
  }

  TimehistStyle style_;
  HistoryFilter filter_;
  std::string time_;
  uint32_t max_stack_ = 5;
  bool stacks_ = true, summary_ = false, summary_only_ = false;
};

class SchedMapView : public SchedView {
  cli::OptionTable own_options() override {
    return cli::OptionTable{
        {0, "compact", &style_.compact, "Give columns only to the CPUs that switch"},
        {0, "cpus=LIST", number_ranges(style_.cpus), "Only the switches of these CPUs"},
        {0, "task-name=LIST", &style_.names, "Only the switches to and from tasks of these names"},
        {0, "fuzzy-name", &style_.partial_names, "Let --task-name match part of a name"},
        {0, "color-pids=LIST", task_ids(style_.marked_tasks), "Highlight these threads"},
        {0, "color-cpus=LIST", number_ranges(style_.marked_cpus), "Highlight the switches of these CPUs"},
    };
  }

  Result<> show(SchedReader& reader, resolve::Recording&, Context& context) override {
    MapPrinter printer(context.out, style_);
    return reader.read(printer);
  }

  MapStyle style_;
};

}  // namespace

extern const CommandInfo sched_record_command{"sched record", "[--] [COMMAND...]",
                                              "Record the whole machine's switches and wakeups",
                                              make_command<SchedRecord>, cli::Operands::end_the_options};
extern const CommandInfo sched_latency_command{"sched latency", "", "Show how long each task waited for a CPU",
                                               make_command<SchedLatencyView>};
extern const CommandInfo sched_timehist_command{
    "sched timehist", "", "List each time that a task ran, with the wait before it", make_command<SchedTimehistView>};
extern const CommandInfo sched_map_command{"sched map", "", "Show what each CPU ran, switch by switch",
                                           make_command<SchedMapView>};
extern const CommandInfo sched_script_command{"sched script", "", "Print the scheduler's events, as script does",
                                              make_script_command};

}  // namespace sonde::features
