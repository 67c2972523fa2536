#include "command/viewing/report_options.h"

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "cli/choice.h"
#include "cli/quantities.h"
#include "command/dump.h"
#include "command/viewing/view_options.h"

namespace sonde::command {
namespace {

using text::GraphStyle;

// The words of -g may come in any order and be cut short. The first number is a threshold, and the second a limit.
Result<> parse_graph_words(std::string_view text, ReportOptions& options) {
  GraphStyle& style = options.style.graph;
  const std::vector<std::pair<std::string, std::function<void()>>> words = {
      {"graph", [&] { style.shape = GraphStyle::Shape::graph; }},
      {"flat", [&] { style.shape = GraphStyle::Shape::flat; }},
      {"fractal", [&] { style.shape = GraphStyle::Shape::fractal; }},
      {"folded", [&] { style.shape = GraphStyle::Shape::folded; }},
      {"none", [&] { options.graphs = false; }},
      {"caller", [&] { options.from_root = true; }},
      {"callee", [&] { options.from_root = false; }},
      {"function", [&] { options.graph_key = profile::GraphKey::function; }},
      {"address", [&] { options.graph_key = profile::GraphKey::address; }},
      {"srcline", [&] { options.graph_key = profile::GraphKey::source_line; }},
      {"branch", [&] { options.query.branch_history = true; }},
      {"percent", [&] { style.value = GraphStyle::Value::percent; }},
      {"period", [&] { style.value = GraphStyle::Value::period; }},
      {"count", [&] { style.value = GraphStyle::Value::count; }},
  };
  options.graphs = true;
  size_t numbers = 0;
  for (const std::string_view word : split_list(text)) {
    const auto known =
        std::ranges::find_if(words, [&](const auto& entry) { return entry.first.starts_with(lower_case(word)); });
    if (known != words.end()) {
      known->second();
    } else if (const auto threshold = parse_real(word);
               threshold && *threshold >= 0 && *threshold <= 100 && numbers == 0) {
      style.min_percent = *threshold;
      ++numbers;
    } else if (const auto limit = parse_unsigned(word); limit && numbers++ == 1) {
      style.max_branches = *limit;
    } else {
      std::vector<std::string> names;
      std::ranges::transform(words, std::back_inserter(names), [](const auto& entry) { return entry.first; });
      return cli::bad_value(fmt::format("'{}' is not one of its words, a percentage or a limit", word),
                            did_you_mean(word, names, "for example: -g graph,0.5,caller"));
    }
  }
  return {};
}

Result<double> parse_idle_share(std::string_view text) {
  text = trim(text);
  if (text.empty() || text == "%") return profile::usual_idle_share;
  if (const auto percent = cli::parse_percent(text)) return *percent / 100;
  return cli::bad_value("it is not a percentage from 0 to 100");
}

Result<uint64_t> parse_quantum(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const uint64_t count = parse_unsigned(text.substr(0, digits)).value_or(0);
  const std::string unit = lower_case(trim(text.substr(digits)));
  const uint64_t scale = unit == "s"    ? 1'000'000'000
                         : unit == "ms" ? 1'000'000
                         : unit == "us" ? 1000
                                        : unit == "ns" || unit.empty();
  uint64_t nanoseconds = 0;
  if (__builtin_mul_overflow(count, scale, &nanoseconds) || nanoseconds == 0) {
    return cli::bad_value("it is not a length of time such as 10ms");
  }
  return nanoseconds;
}

Result<std::vector<size_t>> parse_widths(std::string_view text) {
  std::vector<size_t> widths;
  for (const std::string_view item : split_list(text)) {
    const auto width = parse_unsigned(item);
    if (!width || *width > 100'000) return cli::bad_value("it is not a list of widths");
    widths.push_back(*width);
  }
  return widths;
}

Result<std::vector<int>> parse_parallelism(std::string_view text) {
  const auto levels = parse_cpu_list(text);
  if (!levels || levels->empty() || levels->front() == 0) return cli::bad_value("it is not a list such as 1-4,8");
  return *levels;
}

cli::OptionTable view_options(ReportOptions& o) {
  using Takes = cli::Action::Takes;
  return {
      {0, "stdio", cli::without_value([&o] { o.browser = false; }), "Print text, even on a terminal"},
      {0, "tui", cli::without_value([&o] { o.browser = true; }), "Open the browser (the default on a terminal)"},
      {'s', "sort=KEYS", &o.layout.sort,
       "Tell rows apart by these keys, such as comm, pid, dso, sym, srcline, cpu, time or parent; a leading + adds to "
       "the default"},
      {'F', "fields=KEYS", &o.layout.fields, "Show these columns: keys, overhead, overhead_children, sample, period"},
      {'g', "call-graph=WORDS",
       cli::with_value([&o](std::string_view text) { return parse_graph_words(text, o); }, Takes::following_value,
                       [&o] { o.graphs = false; }),
       "How to draw stacks: graph, fractal, flat, folded or none; a least percentage; a most for branches; caller or "
       "callee; function, address or srcline; percent, period or count"},
      {'G', "inverted", cli::without_value([&o] { o.from_root = o.from_root.value_or(true); }),
       "Draw stacks from callers to callees"},
      {0, "children", &o.children, "Add what a function calls to its own cost (the default with stacks)"},
      {0, "max-stack=N", &o.query.max_stack, "Use only the innermost N frames of each stack"},
      {0, "inline", &o.query.inlines, "Show inlined functions in stacks (the default)"},
      {'n', "show-nr-samples", &o.layout.samples, "Add a column with the number of samples"},
      {0, "show-total-period", &o.layout.period, "Add a column with the sum of their periods"},
      {0, "show-cpu-utilization", &o.layout.cpu_utilization, "Add columns for kernel and user mode"},
      {0, "showcpuutilization", &o.layout.cpu_utilization, ""},
      {0, "ignore-callees=REGEX", &o.ignored_callees,
       "Give the functions that match all the samples of what they call"},
      {0, "raw-trace", &o.layout.key_options.raw_fields, "Show the fields of tracepoints as they are stored"},
      {0, "percent-limit=PERCENT",
       percent_action([&o](double least) { o.style.min_percent = o.style.graph.min_percent = least; }),
       "Leave out rows and branches below this"},
      {0, "percentage=BASE", percentage_base_action(&o.query.relative),
       "absolute: of all samples; relative: of those that pass the filters"},
      {'t', "field-separator=TEXT", &o.style.columns.separator, "Put this between columns"},
      {'w', "column-widths=LIST", cli::parsed_into(&o.style.columns.widths, parse_widths),
       "Fix the widths of the columns"},
      colour_option(&o.colours),
      {'H', "hierarchy", &o.style.hierarchy, "Nest the rows by one key after another"},
      {0, "group", &o.group, "Show the events of a group, or all events, side by side"},
      {0, "group-sort-idx=N", &o.layout.leading_member, "Sort a group's rows by this event, counted from 0"},
      {0, "skip-empty", &o.skips_empty, "Leave out the events that have no samples (the default)"},
      {0, "show-ref-call-graph", &o.style.marks_reference,
       "Mark the events with call-graph=no as relying on another's stacks"},
      {'m', "modules", cli::without_value([] {}), "Name the code of kernel modules, as always"},
      {'b', "branch-stack", &o.branches, "Count recorded branches instead of samples"},
      {0, "branch-history", &o.query.branch_history, "Start each stack with the branches that led to the sample"},
      {0, "total-cycles", &o.total_cycles, "Rank the stretches of code between recorded branches by their cycles"},
      {0, "mem-mode", &o.memory, "Show memory accesses, each counted by its weight"},
      {0, "latency", &o.latency, "Sort by share of wall time, for a recording made with --latency"},
      o.input.heap_option(),
      {0, "wall", &o.query.adds_up_wall_time, "Add up running and waiting, for a recording made with --off-cpu"},
      {0, "hide-idle=PERCENT",
       cli::parsed_into(&o.query.idle_share, parse_idle_share, cli::Action::Takes::attached_value,
                        [&o] { o.query.idle_share.reset(); }),
       "Leave out threads that ran for less than 1% of their time, or this share, and far less than others"},
      {0, "time-quantum=TIME", cli::parsed_into(&o.layout.key_options.time_quantum, parse_quantum),
       "The step of the time key, such as 10ms (100ms by default)"},
      {0, "ns", &o.layout.key_options.nanoseconds, "Show times to the nanosecond"},
      {0, "full-source-path", &o.layout.key_options.full_source_path, "Show source files with their directories"},
  };
}

cli::OptionTable filter_options(ReportOptions& o) {
  return {
      {'c', "comms=LIST", &o.filter.comms, "Only samples of these commands"},
      {'d', "dsos=LIST", &o.filter.dsos, "Only samples in these programs and libraries"},
      {'S', "symbols=LIST", &o.filter.symbols, "Only samples in these functions"},
      {0, "symbol-filter=TEXT", &o.query.symbol_part, "Only rows whose symbol holds this text"},
      {0, "pid=LIST", &o.filter.pids, "Only samples of these processes"},
      {0, "tid=LIST", &o.filter.tids, "Only samples of these threads"},
      {'C', "cpu=LIST", &o.filter.cpus, "Only samples from these CPUs, such as 0-3,8"},
      {0, "socket-filter=N", &o.style.socket, "Only samples from the CPUs of this socket"},
      {0, "parallelism=LIST", cli::parsed_into(&o.parallelism, parse_parallelism),
       "Only samples taken while this many threads ran, such as 1-2"},
      {0, "time=SPANS", &o.filter.times,
       "Only samples in START,STOP (seconds), in 0%-10%, or in 10%/2, the second tenth"},
      {'p', "parent=REGEX", &o.parent, "Add a column for the caller that matches"},
      {'x', "exclude-other", &o.layout.key_options.require_parent, "Only samples that have such a caller"},
      {'U', "hide-unresolved", &o.query.hide_unresolved, "Only entries that have a symbol"},
  };
}

cli::OptionTable listing_options(ReportOptions& o) {
  return {
      {0, "header", &o.header, "First describe the recording and its machine"},
      {0, "header-only", &o.header_only, "Only describe them"},
      {'I', "show-info", &o.extended_header, "Describe the CPUs, caches and memory too"},
      {0, "stats", &o.stats, "Only count the records of each type"},
      {0, "tasks", &o.tasks, "Only list the threads"},
      {0, "mmaps", &o.mappings, "Only list the threads and their mappings"},
      dump_option(&o.dump),
      {0, "disable-order", &o.dumps_unsorted, "With -D, keep the order of the file"},
      {0, "pretty=STYLE", cli::choice<bool>(&o.raw_thread_counts, {{"normal", false}, {"raw", true}}),
       "With -T, a line for each thread (normal), or for each count (raw)"},
      {'T', "threads", &o.thread_counts, "Add each thread's counts, for a recording made with -s"},
  };
}

}  // namespace

cli::OptionTable ReportOptions::table() {
  return input.table() + view_options(*this) + filter_options(*this) + listing_options(*this) + listing.table() +
         input.switch_options() + cli::OptionTable{input.itrace_option()} +
         cli::refused_options("gtk samples stitch-lbr");
}

cli::OptionTable ReportOptions::config_keys() {
  // Unlike -g, these do not ask for graphs, which a recording without stacks would refuse.
  const cli::Action graph_word = cli::with_value([this](std::string_view text) {
    const Result<> parsed = parse_graph_words(text, *this);
    if (graphs == true) graphs.reset();
    return parsed;
  });
  const cli::OptionTable own = {
      {0, "call-graph.print-type", graph_word, "As graph, fractal, flat, folded or none in -g"},
      {0, "call-graph.order", graph_word, "As caller or callee in -g"},
      {0, "call-graph.sort-key", graph_word, "As function, address or srcline in -g"},
      {0, "call-graph.threshold", percent_action([this](double least) { style.graph.min_percent = least; }),
       "Leave out branches below this percentage"},
      {0, "call-graph.print-limit", &style.graph.max_branches, "Show at most this many branches of a row"},
      {0, "hist.percentage", percentage_base_action(&query.relative), "As --percentage"},
  };
  return own + listing.config_keys();
}

}  // namespace sonde::command
