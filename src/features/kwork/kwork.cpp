// `kwork`: the time that the kernel spends on interrupts, softirqs and work items.
#include "base/text.h"
#include "cli/borrowed_options.h"
#include "cli/choice.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/tracepoint_record_command.h"
#include "features/kwork/cpu_usage.h"
#include "features/kwork/work_tables.h"

namespace sonde::features {
namespace {

template <typename Value>
cli::Action work_choices(std::vector<Value>* chosen, std::vector<std::pair<std::string, Value>> choices) {
  return cli::with_value([chosen, choices = std::move(choices)](std::string_view text) -> Result<> {
    chosen->clear();
    for (const std::string_view word : split_list(text))
      SONDE_TRY(cli::choice<Value>(&chosen->emplace_back(), choices).apply(word));
    return chosen->empty() ? cli::bad_value("it is empty") : Result<>();
  });
}

cli::Option work_kinds_option(std::vector<WorkKind>* kinds) {
  using enum WorkKind;
  return {'k', "kwork=KINDS",
          work_choices(kinds, {{"irq", irq}, {"softirq", softirq}, {"workqueue", workqueue}, {"sched", sched}}),
          "Any of irq, softirq, workqueue and sched, which only top uses; all by default"};
}

std::vector<WorkKind> all_work_kinds() {
  return {WorkKind::irq, WorkKind::softirq, WorkKind::workqueue, WorkKind::sched};
}

class KworkRecord : public command::TracepointRecordCommand {
 public:
  cli::OptionTable options() override {
    return cli::overriding({work_kinds_option(&kinds_), {'g', "", &with_stacks_, "Record stacks, by frame pointers"}},
                           command::RecordCommand::options());
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    std::vector<std::string> names;
    for (const WorkKind kind : std::set(kinds_.begin(), kinds_.end()))
      std::ranges::copy(work_tracepoints(kind), std::back_inserter(names));
    return record(names, with_stacks_, command, context);
  }

 private:
  std::vector<WorkKind> kinds_ = all_work_kinds();
  bool with_stacks_ = false;
};

class KworkView : public Command {
 public:
  cli::OptionTable options() final {
    const cli::OptionTable shared = {work_kinds_option(&kinds),
                                     {'n', "name=NAME", &name, "Only what has this name, such as TIMER"},
                                     {'C', "cpu=LIST", &filter.cpus, "Only these CPUs"},
                                     {0, "time=START,STOP", &filter.times, "Only this span, in seconds"}};
    return cli::overriding(own_options() + shared, input_.table()) + cli::refused_options("D:dump-raw-trace b:use-bpf");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) final {
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    profile::TracepointPass pass(*recording, context.notes);
    context.page();
    SONDE_TRY(show(pass, context.out));
    if (context.out.flush()) command::note_gaps(*recording, context.notes);
    return {};
  }

 protected:
  virtual cli::OptionTable own_options() = 0;
  virtual Result<> show(profile::TracepointPass& pass, Output& out) = 0;

  Failure lacks(const std::string& events) const {
    return fail("cannot find the kernel's work in " + printable(input_.path()), "it has no " + events,
                "record with 'sonde kwork record'");
  }
  Result<> listen(WorkFinder& finder) const {
    return finder.listen(kinds) ? Result<>() : lacks("such interrupts, softirqs or work items");
  }
  bool is_wanted(const WorkRun& run) const { return name.empty() || name == run.work.name || name == run.work.label; }

  std::vector<WorkKind> kinds = all_work_kinds();
  std::string name;
  resolve::FilterOptions filter;

 private:
  command::InputOptions input_;
};

template <bool are_delays>  // NOLINT(readability-identifier-naming)
class KworkSumsView : public KworkView {
  using enum WorkKey;

  cli::OptionTable own_options() override {
    if (are_delays) {
      return {{'s', "sort=KEYS", work_choices(&order_, {{"avg", mean}, {"max", longest}, {"count", count}}),
               "Sort by avg, max or count; in that order by default"}};
    }
    return {{'s', "sort=KEYS", work_choices(&order_, {{"runtime", total}, {"max", longest}, {"count", count}}),
             "Sort by runtime, max or count; in that order by default"},
            {'S', "with-summary", &with_summary_, "Add the totals"}};
  }

  Result<> show(profile::TracepointPass& pass, Output& out) override {
    WorkSums sums(are_delays);
    WorkFinder finder(pass, [&](const WorkRun& run) {
      if (is_wanted(run)) sums.add(run);
    });
    SONDE_TRY(listen(finder));
    SONDE_TRY(pass.run(filter));
    sums.print(out, order_, with_summary_);
    return {};
  }

  std::vector<WorkKey> order_{are_delays ? mean : total, longest, count};
  bool with_summary_ = false;
};

class KworkTimehistView : public KworkView {
  cli::OptionTable own_options() override {
    return {{'g', "call-graph", &with_stacks_, "Show where each ended, if stacks were recorded"},
            {0, "max-stack=N", &max_stack_, "Show this many frames; 5 by default"}};
  }

  Result<> show(profile::TracepointPass& pass, Output& out) override {
    WorkFinder finder(pass, [&](const WorkRun& run) {
      if (!is_wanted(run)) return;
      std::string stack;
      for (const resolve::FrameId frame : run.hit.stack(with_stacks_ ? max_stack_ : 0))
        stack += (stack.empty() ? " " : " <- ") + pass.function_name(frame);
      print_work_run(out, run, stack);
    });
    SONDE_TRY(listen(finder));
    print_work_heading(out);
    return pass.run(filter);
  }

  bool with_stacks_ = false;
  uint32_t max_stack_ = 5;
};

class KworkTopView : public KworkView {
  using enum CpuUsage::Key;

  cli::OptionTable own_options() override {
    return {{'s', "sort=KEYS", work_choices(&order_, {{"rate", rate}, {"runtime", runtime}, {"tid", tid}}),
             "Sort by rate, runtime or tid; the first two by default"}};
  }

  Result<> show(profile::TracepointPass& pass, Output& out) override {
    CpuUsage usage;
    WorkFinder finder(pass, [&](const WorkRun& run) { usage.add_interrupt(run); });
    std::erase(kinds, WorkKind::workqueue);  // Work items run in tasks of their own.
    finder.listen(kinds);
    if (!usage.listen(pass)) return lacks("sched:sched_switch");
    SONDE_TRY(pass.run(filter));
    usage.print(out, order_, name);
    return {};
  }

  std::vector<CpuUsage::Key> order_{rate, runtime};
};

}  // namespace

extern const CommandInfo kwork_record_command{"kwork record", "[--] [COMMAND...]",
                                              "Record the whole machine's interrupts, softirqs and work items",
                                              make_command<KworkRecord>, cli::Operands::end_the_options};
extern const CommandInfo kwork_report_command{
    "kwork report", "", "Show how long interrupts, softirqs and work items ran", make_command<KworkSumsView<false>>};
extern const CommandInfo kwork_latency_command{
    "kwork latency", "", "Show how long softirqs and work items waited to run", make_command<KworkSumsView<true>>};
extern const CommandInfo kwork_timehist_command{"kwork timehist", "", "List each interrupt, softirq and work item",
                                                make_command<KworkTimehistView>};
extern const CommandInfo kwork_top_command{"kwork top", "", "Show each task's CPU time, apart from that of interrupts",
                                           make_command<KworkTopView>};

}  // namespace sonde::features
