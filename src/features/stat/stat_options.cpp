#include "features/stat/stat_options.h"

#include "base/text.h"

namespace sonde::features {
namespace {

cli::OptionTable stat_event_options(StatOptions& options) {
  return {
      {'d', "detailed", cli::counter(&options.detail), "Add cache events; twice or three times for more"},
      {'n', "null", &options.no_counters, "Count nothing, and only time the command"},
      {'M', "metrics=LIST", &options.metrics, "Compute these metrics or groups; 'sonde list metric' shows them"},
      {0, "metric-no-group", &options.ungrouped_metrics, "Let a metric's events take their turns one by one"},
      {0, "metric-no-merge", &options.separate_metric_events, "Give each metric counters of its own"},
      {0, "metric-no-threshold", cli::without_value([] {}), "Count no events for the thresholds of metrics, as always"},
      {'T', "transaction", cli::without_value([&options] { options.metrics.emplace_back("transaction"); }),
       "As -M transaction"},
      {0, "pmu-filter=TEXT", &options.pmu_filter,
       "Of the uncore PMUs that have an event, use those whose name holds this"},
      {0, "hide-zero-events", &options.hides_zeros, "Leave out the rows that counted nothing"},
      {0, "bpf-counters", cli::ignored(), ""},
      {0, "bpf-attr-map=PATH", cli::ignored(cli::Action::Takes::value), ""},
      {0, "topdown", &options.topdown, "Show how the CPU's slots were spent"},
      {0, "smi-cost", &options.smi_cost, "Show how many cycles the firmware's interrupts took"},
      {0, "td-level=N", &options.topdown_level, "How deep --topdown goes: 1 or 2"},
      {0, "cputype=TYPE", &options.selection.cpu_type, "On a hybrid machine, count only on 'core' or 'atom'"},
      {0, "for-each-cgroup=LIST", &options.each_cgroup, "Count all events in each of these cgroups, or patterns"},
  };
}

cli::OptionTable stat_run_options(StatOptions& options) {
  return {
      {'r', "repeat=N", &options.repeats, "Run the command N times and show the mean and its spread; 0 is for ever"},
      {0, "table", &options.view.style.lists_runs, "With -r, list the time of each run"},
      {'I', "interval-print=MS", &options.interval_ms, "Print what was counted in each interval"},
      {0, "interval-count=N", &options.interval_count, "Stop after this many intervals"},
      {0, "interval-clear", &options.view.style.clears_screen, "Clear the screen before each interval"},
      {0, "summary", &options.summary, "Print the totals after the intervals"},
      {0, "csv-summary", &options.view.style.labels_summary, "In CSV, start those lines with 'summary' (the default)"},
      {0, "timeout=MS", &options.timeout_ms, "Stop after this time"},
      {'D', "delay=MS", &options.delay_ms, "Start counting after this time; -1 waits for --control"},
      {0, "control=fd:N[,ACK]|fifo:PATH[,ACK]", &options.control, "Take the commands enable and disable from there"},
      {0, "pre=COMMAND", &options.before_command, "Run this shell command before each run"},
      {0, "post=COMMAND", &options.after_command, "Run this shell command after each run"},
      {'S', "sync", &options.sync, "Write cached data to disk before each run"},
  };
}

}  // namespace

cli::OptionTable CountViewOptions::table() {
  const auto by = [this](Aggregation aggregation) {
    return cli::without_value([this, aggregation] { counts.aggregation = aggregation; });
  };
  const auto set_separator = [this](std::string_view text) -> Result<> {
    if (text.empty()) return cli::bad_value("the separator is empty");
    style.separator = text == "\\t" ? "\t" : text;
    return {};
  };
  const auto set_cache = [this](std::string_view text) -> Result<> {
    const auto level = text.empty()                        ? 0
                       : lower_case(text).starts_with('l') ? parse_unsigned(text.substr(1))
                                                           : std::nullopt;
    if (!level || *level > 9 || (*level == 0 && !text.empty())) return cli::bad_value("it is not a level such as L2");
    counts.aggregation = Aggregation::cache;
    counts.cache_level = static_cast<int>(*level);
    return {};
  };
  return {
      {'A', "no-aggr", by(Aggregation::cpu), "Show each CPU"},
      {0, "per-core", by(Aggregation::core), "Show each core"},
      {0, "per-cluster", by(Aggregation::cluster), "Show each cluster of cores"},
      {0, "per-cache=LEVEL", cli::with_value(set_cache, cli::Action::Takes::attached_value),
       "Show the CPUs that share each cache of this level, such as L2; the last by default"},
      {0, "per-die", by(Aggregation::die), "Show each die"},
      {0, "per-socket", by(Aggregation::socket), "Show each socket"},
      {0, "per-node", by(Aggregation::node), "Show each NUMA node"},
      {0, "per-thread", by(Aggregation::thread), "Show each thread"},
      {0, "percore-show-thread", &counts.repeats_core_sums, "With -A, show a percore event's sum for each CPU"},
      {0, "scale", &counts.scales, "Estimate the whole count of an event that took turns (the default)"},
      {0, "merge", &counts.merges_uncore, "Sum an event over the uncore PMUs of one kind (the default)"},
      {0, "hybrid-merge", &counts.merges_cores, "Sum an event over the core types of a hybrid machine"},
      {0, "metric-only", &style.metrics_only, "Print only the metrics, in columns"},
      {'x', "field-separator=TEXT", cli::with_value(set_separator), "Print CSV, with this between the fields"},
      {'j', "json-output", &style.json, "Print a JSON object on each line"},
      {'B', "big-num", &style.groups_digits, "Group digits as the locale does (the default)"},
  };
}

cli::OptionTable StatOptions::table() {
  const cli::OptionTable destination = {
      {'o', "output=FILE", &output,
       records ? "Write this recording instead of perf.data" : "Print to this file instead of standard error"},
      {0, "append", records ? cli::refused() : cli::Action(&append), records ? "" : "Add to that file"},
      {0, "log-fd=N", &log_fd, "Print to this descriptor instead of standard error"},
  };
  return events::selection_options(selection) + stat_event_options(*this) + capture::target_options(target) +
         stat_run_options(*this) + view.table() + destination + cli::OptionTable{{0, "affinity", cli::ignored(), ""}} +
         cli::refused_options("b:bpf-prog iostat record-tpebs tpebs-mode");
}

Result<> StatOptions::check(bool has_command) const {
  const Aggregation aggregation = view.counts.aggregation;
  const bool names_tasks = target.names_tasks();
  const bool has_cgroups = !target.cgroups.empty() || !each_cgroup.empty();
  const bool counts_cpus = !names_tasks && (target.all_cpus || target.cpus || has_cgroups || !has_command);
  const bool by_cpu = aggregation != Aggregation::global && aggregation != Aggregation::thread;
  const bool chooses_events = !selection.requests.empty() || !metrics.empty() || topdown || detail > 0;
  const std::pair<bool, std::string_view> conflicts[] = {
      {by_cpu && !counts_cpus,
       "-A, --per-core, --per-cluster, --per-cache, --per-die, --per-socket and --per-node need -a or -C"},
      {aggregation == Aggregation::thread && (has_cgroups || target.cpus || !(names_tasks || counts_cpus)),
       "--per-thread needs -p, -t or -a, and goes with neither -C nor cgroups"},
      {!each_cgroup.empty() && (names_tasks || !target.cgroups.empty()),
       "--for-each-cgroup does not go with -G, -p or -t"},
      {view.style.separator && view.style.json, "-x does not go with -j"},
      {output && log_fd && !records, "-o does not go with --log-fd"},
      {no_counters && chooses_events, "-n does not go with -e, -M, -d or --topdown"},
      {repeats != 1 && !has_command, "-r needs a command to repeat"},
      {repeats != 1 && records, "a recording holds one run, so 'stat record' does not go with -r"},
      {view.style.lists_runs && repeats < 2, "--table needs -r with two runs or more"},
      {interval_ms == 0 && (interval_count != 0 || view.style.clears_screen),
       "--interval-count and --interval-clear need -I"},
      {delay_ms < -1 || (delay_ms == -1 && control.empty()), "-D takes milliseconds, or -1 together with --control"},
  };
  for (const auto& [applies, why] : conflicts) {
    if (applies) return fail_usage("cannot use these options", std::string(why));
  }
  return {};
}

}  // namespace sonde::features
