// `timechart`: a picture of what each CPU and task did over time.
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "cli/quantities.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/result_file.h"
#include "command/tracepoint_record_command.h"
#include "features/timechart/chart_builder.h"

namespace sonde::features {
namespace {

class TimechartRecord : public command::TracepointRecordCommand {
 public:
  cli::OptionTable options() override {
    return cli::overriding({{'P', "power-only", &only_power_, "Only the CPUs' idle states and frequencies"},
                            {'T', "tasks-only", &only_tasks_, "Only switches and wakeups"},
                            {'I', "io-only", &only_io_, "Instead, the system calls for input and output"},
                            {'g', "callchain", &with_stacks_, "Record stacks, by frame pointers"}},
                           command::RecordCommand::options());
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (only_power_ + only_tasks_ + only_io_ > 1) return fail_usage("-P, -T and -I exclude each other");
    std::vector<std::string> names;
    if (only_io_) names = io_tracepoints();
    if (!only_io_ && !only_power_) names = {"sched:sched_switch", "sched:sched_wakeup", "sched:sched_wakeup_new"};
    if (!only_io_ && !only_tasks_) names.insert(names.end(), {"power:cpu_idle", "power:cpu_frequency"});
    if (only_io_) {
      // Or each write of the recording would cause another.
      settings().session.adjust_plan = [](events::Plan& plan) {
        for (events::PlannedEvent& event : plan) {
          if (event.name.starts_with("syscalls:") && event.filter.empty())
            event.filter = fmt::format("common_pid != {}", ::getpid());
        }
      };
    }
    return record(names, with_stacks_, command, context);
  }

 private:
  bool only_power_ = false, only_tasks_ = false, only_io_ = false, with_stacks_ = false;
};

Result<uint64_t> parse_chart_time(std::string_view text) {
  if (const auto nanoseconds = parse_unsigned(text); nanoseconds && *nanoseconds <= INT64_MAX) return *nanoseconds;
  if (const auto time = cli::parse_fine_duration(text)) return time->count();
  return cli::bad_value("it is not a time such as 1ms or 50us");
}

class Timechart : public Command {
 public:
  cli::OptionTable options() override {
    return input_.table() +
           cli::OptionTable{
               {'o', "output=FILE", &path_, "Write this file instead of output.svg; - is standard output"},
               {'w', "width=PIXELS", &width_, "The width of the time axis; 1000 by default"},
               {'P', "power-only", &options_.only_power, "Show only the CPUs"},
               {'T', "tasks-only", &options_.only_tasks, "Leave out the CPUs' idle states and frequencies"},
               {'p', "process=LIST", &options_.tasks, "Show the tasks of these names or ids"},
               {'n', "proc-num=N", &options_.least_tasks,
                "Show at least this many tasks, and any more that ran for 10 ms; 15 by default"},
               {'t', "topology", &options_.by_topology, "Order the CPUs by socket and core"},
               {0, "highlight=NAME|NS", &options_.highlight,
                "Mark the runs of this task, or those of this many nanoseconds or more"},
               {0, "io-skip-eagain", &options_.skips_eagain, "Leave out the calls that failed with EAGAIN"},
               {0, "io-min-time=TIME", cli::parsed_into(&options_.least_io_time, parse_chart_time),
                "Draw each call at least this long; 1ms by default"},
               {0, "io-merge-dist=TIME", cli::parsed_into(&options_.io_merge_distance, parse_chart_time),
                "Join like calls that are this close; 1us by default"}};
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    if (options_.only_power && options_.only_tasks) return fail_usage("-P and -T exclude each other");
    if (width_ < 100 || width_ > 1'000'000) return fail_usage("--width must be from 100 to 1000000");
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(path_, input_.files()));
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const Chart chart = SONDE_TRY(build_chart(*recording, options_, context.notes));
    if (chart.rows.empty())
      return fail("cannot draw a chart", "nothing that is asked for was recorded", "record for longer");
    SONDE_TRY(file.write(context, [&](Output& out) -> Result<> {
      write_chart_svg(out, chart, width_);
      return {};
    }));
    command::note_gaps(*recording, context.notes);
    if (!file.is_standard_output())
      context.notes.note(
          fmt::format("wrote {:.1f} seconds to '{}'", static_cast<double>(chart.end - chart.start) / 1e9, path_));
    return {};
  }

 private:
  command::InputOptions input_;
  ChartOptions options_;
  std::string path_ = "output.svg";
  uint32_t width_ = 1000;
};

}  // namespace

// Its operand can only be `record`, which may follow options that are then that subcommand's.
extern const CommandInfo timechart_command{"timechart", "", "Draw what each CPU and task did over time, as SVG",
                                           make_command<Timechart>, cli::Operands::end_the_options};
extern const CommandInfo timechart_record_command{"timechart record", "[--] [COMMAND...]",
                                                  "Record the whole machine for such a chart",
                                                  make_command<TimechartRecord>, cli::Operands::end_the_options};

}  // namespace sonde::features
