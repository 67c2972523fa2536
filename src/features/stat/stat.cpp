// `stat` and `stat record`.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <ctime>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/files/machine_features.h"
#include "capture/targets/marker_events.h"
#include "command/command.h"
#include "command/result_file.h"
#include "command/typed_command.h"
#include "features/stat/count_file.h"
#include "features/stat/counted_run.h"
#include "features/stat/smi_freeze.h"

namespace sonde::features {
namespace {

// Where the counts are printed.
class CountDestination {
 public:
  Result<> open(const StatOptions& options, Output& standard_error) {
    out_ = &standard_error;
    if (options.output && !options.records && options.output != "-") {
      using enum command::ResultFile::Previous;
      file_.emplace(SONDE_TRY(command::ResultFile::open(*options.output, {}, options.append ? append : replace)));
      out_ = &own_.emplace(file_->fd());
      const std::time_t now = std::time(nullptr);
      if (!options.view.style.json) heading_ = fmt::format("# started on {}\n", std::ctime(&now));
    } else if (options.log_fd) {
      if (::fcntl(*options.log_fd, F_GETFL) < 0)
        return fail_errno(fmt::format("cannot write to descriptor {}", *options.log_fd), errno);
      out_ = &own_.emplace(*options.log_fd);
    }
    is_standard_error_ = !own_ || options.log_fd == STDERR_FILENO;
    return {};
  }

  // Only once counting has begun, so that a mistyped event or command does not cost the previous counts.
  Result<> start() {
    if (!file_) return {};
    SONDE_TRY(file_->start());
    out_->write(std::exchange(heading_, {}));
    return {};
  }

  Output& out() { return *out_; }
  bool is_standard_error() const { return is_standard_error_; }

 private:
  std::optional<command::ResultFile> file_;
  std::string heading_;
  std::optional<Output> own_;
  Output* out_ = nullptr;
  bool is_standard_error_ = true;
};

std::string subject_of_counts(const StatOptions& options, const capture::Target& target,
                              std::span<const std::string> command) {
  if (!target.pids.empty()) return fmt::format("process id '{}'", fmt::join(target.pids, ","));
  if (!options.target.tids.empty()) return fmt::format("thread id '{}'", fmt::join(options.target.tids, ","));
  if (options.target.user) return fmt::format("user '{}'", *options.target.user);
  if (target.cpus_chosen) return fmt::format("'CPU(s) {}'", format_cpu_list(target.cpus));
  return target.kind == capture::Target::Kind::workload ? fmt::format("'{}'", fmt::join(command, " "))
                                                        : "'system wide'";
}

// All the runs of one command line, and their output.
class StatSession {
 public:
  StatSession(const CountingJob& job, CountDestination& destination, Context& context, const perfdata::OutputFile* file)
      : job_(job),
        options_(job.options),
        destination_(destination),
        out_(destination.out()),
        context_(context),
        file_(file) {}

  Result<Exit> run() {
    plan_ = SONDE_TRY(
        plan_stat(job_.kernel, options_, counting_targets(job_.target, options_, kernel::this_thread), job_.notes));
    Exit exit;
    Result<> hook;  // Its failure ends the runs, but does not cost the counts of those that are done.
    for (uint32_t runs = 0; hook && (options_.repeats == 0 || runs < options_.repeats); ++runs) {
      if (options_.sync) ::sync();
      hook = run_hook("--pre", options_.before_command);
      if (!hook || job_.supervisor.stop_signal()) break;
      // A run that failed is not hidden by a later one that did not.
      if (const Exit ended = SONDE_TRY(run_once()); ended.status != 0) exit = ended;
      if (options_.repeats == 0) SONDE_TRY(print_totals());
      if (job_.supervisor.stop_signal()) break;
      hook = run_hook("--post", options_.after_command);
    }
    SONDE_TRY(print_totals());
    SONDE_TRY(hook);
    if (writer_) SONDE_TRY(writer_->finish());
    const int signal = job_.supervisor.stop_signal();
    return signal ? Exit::by_signal(signal) : exit;
  }

 private:
  Result<Exit> run_once() {
    const std::unique_ptr<CountedRun> run = SONDE_TRY(CountedRun::prepare(job_, plan_.events));
    if (!printer_) SONDE_TRY(settle(run->events()));
    last_interval_ = {};
    const events::Readings totals =
        SONDE_TRY(run->count([this] { return destination_.start(); },
                             [this](const events::Readings& so_far) { return print_interval(so_far); }));
    if (options_.interval_ms != 0) SONDE_TRY(print_interval(totals));
    SONDE_TRY(save(totals, totals.elapsed_ns, true));
    if (!totals_) totals_.emplace(setup_);
    totals_->add_run(totals);
    times_.elapsed.push_back(static_cast<double>(totals.elapsed_ns) / 1e9);

    const capture::Workload* workload = run->ended_workload();
    if (!workload) return {};
    const auto seconds = [](const timeval& time) {
      return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    };
    if (job_.target.kind == capture::Target::Kind::workload) {
      times_.user = seconds(workload->usage().ru_utime);
      times_.system = seconds(workload->usage().ru_stime);
    }
    if (const int signal = workload->fatal_signal()) {
      context_.notes.warn({fmt::format("'{}' was ended by a signal", job_.command.front()), ::strsignal(signal)});
    }
    return Exit{workload->exit_status()};
  }

  // The first run shows what the kernel takes. Later ones open the events as it left them.
  Result<> settle(events::OpenedEvents& opened) {
    settle_unsupported(opened, job_.notes);
    setup_ = make_count_setup(job_.kernel, options_, plan_, opened);
    plan_.events = setup_.events;
    CountStyle style = options_.view.style;
    if (style.metrics_only && setup_.metrics.empty()) {
      return fail_usage("--metric-only has nothing to show", "no metric is made of these events",
                        "choose some with -M");
    }
    style.aggregation = setup_.options.aggregation;
    style.has_spread = options_.repeats > 1;
    style.has_cgroups = !options_.each_cgroup.empty() || !options_.target.cgroups.empty();
    printer_ = make_count_printer(out_, style);
    return {};
  }

  Result<> print_interval(const events::Readings& totals) {
    const events::Readings counted = counted_since(setup_.events, totals, std::exchange(last_interval_, totals));
    SONDE_TRY(save(counted, totals.elapsed_ns, false));
    CountTable table(setup_);
    table.add_run(counted);
    if (prints()) printer_->print_interval(shown_rows(table), totals.elapsed_ns);
    return out_.flush();
  }

  Result<> print_totals() {
    if (totals_ && prints() && (options_.interval_ms == 0 || options_.summary)) {
      printer_->print_totals(shown_rows(*totals_), subject_of_counts(options_, job_.target, job_.command), times_);
    }
    totals_.reset();
    times_ = {};
    return out_.flush();
  }

  bool prints() const { return context_.notes.verbosity() >= 0 && !job_.output_is_taken; }

  std::vector<CountRow> shown_rows(const CountTable& table) const {
    std::vector<CountRow> rows = table.rows();
    // Of all the machine's threads, most did nothing.
    const bool lists_all_threads =
        setup_.options.aggregation == Aggregation::thread && job_.target.pids.empty() && options_.target.tids.empty();
    if (lists_all_threads || options_.hides_zeros)
      std::erase_if(rows, [](const CountRow& row) { return row.value == 0; });
    return rows;
  }

  Result<> save(const events::Readings& counted, uint64_t time_ns, bool is_final) {
    if (!file_) return {};
    if (!writer_) {
      perfdata::Features features = capture::describe_machine(job_.kernel);
      features.set_command_line(command::typed_without_arguments(context_, job_.command));
      writer_.emplace(
          SONDE_TRY(CountWriter::start(*file_, setup_, counted, options_.interval_ms, std::move(features))));
    }
    return writer_->write_round(counted, time_ns, is_final);
  }

  Result<> run_hook(std::string_view option, const std::string& script) {
    if (script.empty()) return {};
    const std::vector<std::string> words = {"/bin/sh", "-c", script};
    const auto shell =
        SONDE_TRY(capture::Workload::start_held(words, job_.supervisor, {.output_to_stderr = job_.output_is_taken}));
    SONDE_TRY(shell->release());
    if (job_.supervisor.wait(shell.get()) == capture::Supervisor::Wake::stop_signal || shell->exit_status() == 0)
      return {};
    return fail(fmt::format("the command of {} failed", option),
                fmt::format("it exited with status {}", shell->exit_status()));
  }

  const CountingJob& job_;
  const StatOptions& options_;
  CountDestination& destination_;
  Output& out_;
  Context& context_;
  const perfdata::OutputFile* file_;
  StatPlan plan_;
  CountSetup setup_;
  std::unique_ptr<CountPrinter> printer_;
  std::optional<CountWriter> writer_;
  std::optional<CountTable> totals_;
  RunTimes times_;
  events::Readings last_interval_;
};

template <bool Records>
class Stat : public Command {
 public:
  cli::OptionTable options() override { return options_.table(); }
  cli::OptionTable config_keys() override {
    CountStyle& style = options_.view.style;
    return {{0, "stat.big-num", &style.groups_digits, "As -B"},
            {0, "stat.no-csv-summary", cli::without_value([&style] { style.labels_summary = false; }),
             "As --no-csv-summary"}};
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (options_.smi_cost) options_.metrics.emplace_back("smi");
    SONDE_TRY(options_.check(!command.empty()));
    options_.view.style.metrics_only |= options_.topdown || options_.smi_cost;
    const capture::Target target = SONDE_TRY(find_target(!command.empty(), context));
    std::optional<capture::ControlChannel> control;
    if (!options_.control.empty()) control = SONDE_TRY(capture::ControlChannel::open(options_.control));
    CountDestination destination;
    SONDE_TRY(destination.open(options_, context.err));
    std::optional<perfdata::OutputFile> file;
    if (Records)
      file.emplace(SONDE_TRY(perfdata::OutputFile::create(perfdata::output_path_or_default(options_.output))));

    // A note among lines of CSV or JSON would break their reader, and the rows show the same.
    Output unseen;
    Notes muted(unseen);
    const bool mutes =
        options_.view.style.is_for_programs() && destination.is_standard_error() && context.notes.verbosity() <= 0;
    const auto supervisor = SONDE_TRY(capture::Supervisor::start());
    SmiFreeze freeze;
    if (options_.smi_cost) SONDE_TRY(freeze.start(context.kernel));
    capture::MarkerEvents markers;
    SONDE_TRY(markers.define(options_.selection.requests, {target, command, context.buildid_dir}, context.kernel,
                             mutes ? muted : context.notes));
    const CountingJob job{context.kernel,
                          mutes ? muted : context.notes,
                          *supervisor,
                          options_,
                          target,
                          command,
                          control ? &*control : nullptr,
                          file && file->is_pipe()};
    const Exit exit = SONDE_TRY(StatSession(job, destination, context, file ? &*file : nullptr).run());
    if (file) SONDE_TRY(file->commit(context.notes));
    return exit;
  }

 private:
  Result<capture::Target> find_target(bool has_command, Context& context) {
    options_.target.all_cpus |= !options_.each_cgroup.empty();
    capture::Target target =
        SONDE_TRY(capture::resolve_target(context.kernel, options_.target, has_command, context.notes));
    const bool by_thread = options_.view.counts.aggregation == Aggregation::thread;
    if (by_thread && target.kind == capture::Target::Kind::cpus) target.follow_every_thread(context.kernel);
    return target;
  }

  StatOptions options_{.records = Records};
};

}  // namespace

extern const CommandInfo stat_command{"stat", "[--] [COMMAND...]",
                                      "Count the events of a command, running processes or the whole machine",
                                      make_command<Stat<false>>, cli::Operands::end_the_options};
extern const CommandInfo stat_record_command{"stat record", "[--] [COMMAND...]",
                                             "Count events, and save the counts in a file", make_command<Stat<true>>,
                                             cli::Operands::end_the_options};

}  // namespace sonde::features
