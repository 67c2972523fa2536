#include <fmt/format.h>
#include <fmt/ranges.h>

#include "command/input_options.h"
#include "features/stat/count_file.h"
#include "features/stat/stat_options.h"

namespace sonde::features {
namespace {

class StatReport : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
               {'i', "input=FILE", &input_.input, "Read this recording instead of perf.data; '-' is standard input"},
               {'f', "force", &force_, "Read it even if it belongs to another user"},
           } +
           view_.table();
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    CountFile file = SONDE_TRY(read_count_file(input_.path(), force_, context.notes));
    CountSetup& setup = file.setup;
    if (view_.counts.aggregation != Aggregation::global) setup.options.aggregation = view_.counts.aggregation;
    setup.options.scales &= view_.counts.scales;
    SONDE_TRY(check_aggregation(file));
    if (setup.options.aggregation == Aggregation::cache)
      setup.cpu_groups = SONDE_TRY(group_cpus_by_cache(file.machine, view_.counts.cache_level));
    if (!view_.style.is_for_programs() || view_.style.metrics_only)
      setup.metrics = events::bind_common_metrics(setup.events, false);
    view_.style.aggregation = setup.options.aggregation;

    // As with live counts, and as in perf, the table goes to standard error.
    const auto printer = make_count_printer(context.err, view_.style);
    const std::string subject = fmt::format("'{}'", fmt::join(file.command_line, " "));
    for (const CountFile::Round& round : file.rounds) {
      CountTable table(setup);
      table.add_run(round.counted);
      if (!round.is_final) {
        printer->print_interval(table.rows(), round.time_ns);
      } else if (!file.has_intervals) {
        printer->print_totals(table.rows(), subject, {{static_cast<double>(round.time_ns) / 1e9}});
      }
    }
    return context.err.flush().map([] { return Exit{}; });
  }

 private:
  static Result<> check_aggregation(const CountFile& file) {
    const Aggregation aggregation = file.setup.options.aggregation;
    if (aggregation == Aggregation::global) return {};
    if (aggregation == Aggregation::cluster)
      return fail("cannot show the counts by cluster", "recordings do not describe clusters", "try --per-cache=L2");
    const bool by_thread = aggregation == Aggregation::thread;
    for (const auto& readings : file.rounds.front().counted.by_event) {
      if (readings.empty() || (by_thread ? readings.front().tid : readings.front().cpu) >= 0) continue;
      return fail(fmt::format("cannot show the counts by {}", by_thread ? "thread" : "CPU"),
                  "they were not recorded so", by_thread ? "record with -p or -t" : "record with -a or -C");
    }
    return {};
  }

  command::InputOptions input_;
  bool force_ = false;
  CountViewOptions view_;
};

}  // namespace

extern const CommandInfo stat_report_command{"stat report", "", "Print the counts that 'stat record' saved",
                                             make_command<StatReport>};

}  // namespace sonde::features
