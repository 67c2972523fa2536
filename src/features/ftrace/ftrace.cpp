// `ftrace`: the kernel's function tracer, as its own text, a histogram or a table.
#include <fnmatch.h>

#include <fmt/format.h>

#include "base/lines.h"
#include "cli/borrowed_options.h"
#include "cli/choice.h"
#include "cli/quantities.h"
#include "command/tracepoint_watch.h"
#include "features/ftrace/traced_calls.h"
#include "features/ftrace/tracer.h"
#include "kernel/machine.h"

namespace sonde::features {
namespace {

// A word of --graph-opts or --func-opts, and a file that it sets. Without a value here, the word takes a number.
struct TracerSwitch {
  bool is_for_graph;
  std::string_view word, file, value;
};
constexpr TracerSwitch tracer_switches[] = {
    {false, "call-graph", "options/func_stack_trace", "1"},
    {false, "irq-info", "options/irq-info", "1"},
    {true, "args", "options/funcgraph-args", "1"},
    {true, "retval", "options/funcgraph-retval", "1"},
    {true, "retval-hex", "options/funcgraph-retval", "1"},
    {true, "retval-hex", "options/funcgraph-retval-hex", "1"},
    {true, "retaddr", "options/funcgraph-retaddr", "1"},
    {true, "nosleep-time", "options/sleep-time", "0"},
    {true, "noirqs", "options/funcgraph-irqs", "0"},
    {true, "verbose", "options/funcgraph-proc", "1"},
    {true, "verbose", "options/funcgraph-abstime", "1"},
    {true, "verbose", "options/latency-format", "1"},
    {true, "tail", "options/funcgraph-tail", "1"},
    {true, "thresh", "tracing_thresh"},
    {true, "depth", "max_graph_depth"},
};

class FtraceCommand : public Command {
 protected:
  cli::OptionTable target_options() {
    return cli::picked_options(capture::target_options(plan.target), "a:all-cpus C:cpu p:pid with-children tid");
  }

  cli::Action functions_for(const std::string& file) {
    return cli::with_value([this, file](std::string_view text) -> Result<> {
      for (const std::string_view name : split_list(text)) {
        // After a colon the kernel takes commands, some of which outlast the run.
        if (name.find(':') != name.npos && name.find(":mod:") == name.npos)
          return cli::bad_value("it is not a function's name or pattern");
        plan.settings[file].emplace_back(name);
      }
      return {};
    });
  }

  cli::Action switches(bool is_for_graph, std::string_view known) {
    return cli::with_value([this, is_for_graph, known](std::string_view text) -> Result<> {
      for (std::string_view number : split_list(text)) {
        const std::string_view word = take_until(number, '=');
        if (!std::ranges::count(split_list(known), word))
          return cli::bad_value(fmt::format("'{}' is none of {}", printable(word), known));
        for (const TracerSwitch& each : tracer_switches) {
          if (each.word != word || each.is_for_graph != is_for_graph) continue;
          if (each.value.empty() ? !parse_unsigned(number) : !number.empty())
            return cli::bad_value(fmt::format("{} takes {} number", word, each.value.empty() ? "a" : "no"));
          plan.settings[std::string(each.file)] = {std::string(each.value.empty() ? number : each.value)};
        }
      }
      (is_for_graph ? has_graph_options : has_function_options) = true;
      return {};
    });
  }

  cli::OptionTable filter_options() {
    const auto set_size = [this](std::string_view text) -> Result<> {
      const std::optional<uint64_t> bytes = cli::parse_bytes(text);
      if (!bytes || *bytes < 1024) return cli::bad_value("it is not a size of 1K or more, such as 16M");
      plan.settings["buffer_size_kb"] = {std::to_string(*bytes / 1024)};
      return {};
    };
    return {
        {'T', "trace-funcs=NAMES", functions_for("set_ftrace_filter"), "Only these functions; * stands for any text"},
        {'N', "notrace-funcs=NAMES", functions_for("set_ftrace_notrace"), "Not these functions"},
        {'G', "graph-funcs=NAMES", functions_for("set_graph_function"), "Only these functions and all that they call"},
        {'g', "nograph-funcs=NAMES", functions_for("set_graph_notrace"), "Neither these functions nor what they call"},
        {'m', "buffer-size=SIZE", cli::with_value(set_size), "The size of each CPU's buffer, such as 16M"}};
  }

  // What another user of the tracer has left behind must not change the result.
  Result<Exit> trace(std::span<const std::string> command, Context& context,
                     const std::function<bool(std::string_view)>& take) {
    if (!plan.is_graph) return run_tracer(plan, command, context, take);
    for (const char* list : {"set_ftrace_filter", "set_ftrace_notrace", "set_graph_function", "set_graph_notrace"})
      plan.settings.try_emplace(list);
    for (const char* limit : {"max_graph_depth", "tracing_thresh"}) plan.settings.try_emplace(limit, 1, "0");
    return run_tracer(plan, command, context, take);
  }

  Result<Exit> trace_calls(std::span<const std::string> command, Context& context,
                           const std::function<void(const TracedCall&)>& take) {
    plan.settings["options/funcgraph-tail"] = plan.settings["options/funcgraph-duration"] = {"1"};
    for (const char* column : {"options/funcgraph-proc", "options/funcgraph-abstime", "options/latency-format"})
      plan.settings[column] = {"0"};
    if (command.empty()) context.notes.note("tracing; press Ctrl-C for the result");
    uint64_t lost = 0;
    const Exit exit = SONDE_TRY(trace(command, context, [&](std::string_view text) {
      for (LineReader lines(text); const auto line = lines.next();) {
        if (const auto call = parse_traced_call(*line)) take(*call);
        lost += parse_lost_calls(*line);
      }
      return true;
    }));
    if (lost > 0) {
      context.notes.warn({"some calls are not counted", fmt::format("the kernel dropped {}", counted(lost, "event")),
                          "trace fewer functions, or give a larger buffer with -m"});
    }
    return exit;
  }

  TracerPlan plan;
  bool has_graph_options = false, has_function_options = false;
};

class FtraceText : public FtraceCommand {
 public:
  cli::OptionTable options() override {
    const auto list = [this](std::string_view pattern) -> Result<> {
      listed_ = pattern.empty() ? "*" : pattern;
      return {};
    };
    return target_options() + filter_options() +
           cli::OptionTable{
               {'t', "tracer=NAME", tracer_choice(), "function_graph, the default, or function"},
               {'F', "funcs=PATTERN", cli::with_value(list, cli::Action::Takes::following_value),
                "List the functions that can be traced"},
               {0, "graph-opts=LIST",
                switches(true, "args, retval, retval-hex, retaddr, nosleep-time, noirqs, verbose, tail, thresh, depth"),
                "Any of depth=N, thresh=MICROSECONDS, nosleep-time, noirqs, verbose, tail, args, retval, retval-hex "
                "and retaddr"},
               {0, "func-opts=LIST", switches(false, "call-graph, irq-info"), "With -t function: call-graph, irq-info"},
               {0, "inherit", &inherits_, "Also trace the tasks that the target starts"},
               {'D', "delay=MS", &plan.delay_ms, "Wait this long before tracing"}};
  }

  cli::OptionTable config_keys() override { return {{0, "ftrace.tracer", tracer_choice(), "As -t"}}; }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (listed_) return list_functions(context);
    const bool has_graph_filters =
        plan.settings.contains("set_graph_function") || plan.settings.contains("set_graph_notrace");
    const bool has_filters =
        plan.settings.contains("set_ftrace_filter") || plan.settings.contains("set_ftrace_notrace");
    // As in perf, -T or -N alone means the function tracer.
    plan.is_graph =
        is_graph_.value_or(has_graph_filters || has_graph_options || !(has_filters || has_function_options));
    if (plan.is_graph && has_function_options) return fail_usage("--func-opts needs -t function");
    if (!plan.is_graph && (has_graph_options || has_graph_filters))
      return fail_usage("-G, -g and --graph-opts need -t function_graph");
    if (!plan.is_graph) plan.settings.try_emplace("options/irq-info", 1, "0");
    plan.settings["options/function-fork"] = {inherits_ ? "1" : "0"};
    plan.has_heading = true;
    return trace(command, context, [&](std::string_view text) {
      context.out.write(text);
      return context.out.flush().has_value();
    });
  }

 private:
  cli::Action tracer_choice() { return cli::choice<bool>(&is_graph_, {{"function_graph", true}, {"function", false}}); }

  Result<Exit> list_functions(Context& context) const {
    const std::string path = SONDE_TRY(kernel::find_tracefs(context.kernel)) + "/available_filter_functions";
    const auto text = context.kernel.read_file(path);
    if (!text) return fail_errno("cannot read " + path, text.error(), "it needs root, and CONFIG_DYNAMIC_FTRACE");
    context.page();
    for (LineReader lines(*text); const auto line = lines.next();) {
      const std::string name(line->substr(0, line->find(' ')));
      if (::fnmatch(listed_->c_str(), name.c_str(), 0) == 0) context.out.line(*line);
    }
    return {};
  }

  std::optional<bool> is_graph_;
  std::optional<std::string> listed_;
  bool inherits_ = false;
};

class FtraceLatency : public FtraceCommand {
 public:
  cli::OptionTable options() override {
    return target_options() + cli::picked_options(filter_options(), "T:trace-funcs m:buffer-size") +
           cli::OptionTable{{'e', "events=FIRST,SECOND", &events_,
                             "Time each thread from one tracepoint to another, in place of -T"},
                            {'n', "use-nsec", &style_.in_nanoseconds, "Count in nanoseconds instead of microseconds"},
                            {0, "bucket-range=N", &style_.step, "Make all buckets this wide, instead of doubling"},
                            {0, "min-latency=N", &style_.least, "With that, where the first bucket ends"},
                            {0, "max-latency=N", &style_.most, "With that, where the last bucket begins"},
                            {0, "hide-empty", &style_.hides_empty, "Leave out the empty buckets"}} +
           cli::refused_options("b:use-bpf");
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (plan.settings.contains("set_ftrace_filter") == !events_.empty())
      return fail_usage("name a function or two tracepoints", {}, "use either -T FUNCTION or -e FIRST,SECOND");
    CallHistogram histogram = SONDE_TRY(CallHistogram::make(style_));
    if (!events_.empty()) return time_events(histogram, command, context);
    const Exit exit =
        SONDE_TRY(trace_calls(command, context, [&](const TracedCall& call) { histogram.add(call.nanoseconds); }));
    histogram.print(context.out);
    return exit;
  }

 private:
  Result<Exit> time_events(CallHistogram& histogram, std::span<const std::string> command, Context& context) const {
    if (events_.size() != 2 || events_[0] == events_[1]) return fail_usage("-e takes two tracepoints");
    command::TracepointWatch watch{.target = plan.target, .show = [&] { histogram.print(context.out); }};
    for (const std::string& name : events_) watch.names.push_back(name.find(':') == name.npos ? "*:" + name : name);
    // Every CPU's idle thread has the id 0.
    absl::flat_hash_map<std::pair<int32_t, uint32_t>, uint64_t> starts;
    const auto thread_of = [](const perfdata::Sample& sample) {
      return std::pair(sample.tid, sample.tid ? 0 : sample.cpu);
    };
    watch.listen = [&](profile::TracepointPass& pass, const perfdata::EventTable& opened) -> Result<> {
      const auto is_tracepoint = [](const auto& event) { return event.attr.type == perfdata::event_type::tracepoint; };
      if (std::ranges::count_if(opened.all(), is_tracepoint) != 2)
        return fail_usage("-e must match exactly two tracepoints", {}, "write each as SYSTEM:NAME");
      pass.on_loss([&] { starts.clear(); });
      pass.on(opened[0].name, "",
              [&](const profile::TracepointHit& hit) { starts.try_emplace(thread_of(hit.sample), hit.sample.time); });
      pass.on(opened[1].name, "", [&](const profile::TracepointHit& hit) {
        if (const auto start = starts.extract(thread_of(hit.sample))) histogram.add(hit.sample.time - start.mapped());
      });
      return {};
    };
    if (command.empty()) context.notes.note("tracing; press Ctrl-C for the result");
    return command::watch_tracepoints(watch, command, context);
  }

  CallHistogramStyle style_;
  std::vector<std::string> events_;
};

class FtraceProfile : public FtraceCommand {
 public:
  cli::OptionTable options() override {
    using enum CallProfile::Order;
    const cli::Action set_order = cli::choice<CallProfile::Order>(
        &order_, {{"total", total}, {"avg", mean}, {"max", longest}, {"count", count}, {"name", name}});
    return target_options() + filter_options() +
           cli::OptionTable{{'s', "sort=KEY", set_order, "Sort by total (the default), avg, max, count or name"},
                            {0, "graph-opts=LIST", switches(true, "nosleep-time, noirqs, thresh, depth"),
                             "Any of depth=N, thresh=MICROSECONDS, nosleep-time and noirqs"}};
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    CallProfile profile;
    const Exit exit = SONDE_TRY(trace_calls(command, context, [&](const TracedCall& call) { profile.add(call); }));
    profile.print(context.out, order_);
    return exit;
  }

 private:
  CallProfile::Order order_ = CallProfile::Order::total;
};

}  // namespace

extern const CommandInfo ftrace_command{"ftrace", "[--] [COMMAND...]",
                                        "Print the kernel's function calls as they happen", make_command<FtraceText>,
                                        cli::Operands::end_the_options};
extern const CommandInfo ftrace_trace_command{"ftrace trace", "[--] [COMMAND...]", "The same as ftrace",
                                              make_command<FtraceText>, cli::Operands::end_the_options};
extern const CommandInfo ftrace_latency_command{"ftrace latency", "[--] [COMMAND...]",
                                                "Draw a histogram of how long a kernel function takes",
                                                make_command<FtraceLatency>, cli::Operands::end_the_options};
extern const CommandInfo ftrace_profile_command{"ftrace profile", "[--] [COMMAND...]",
                                                "Sum the calls and the time of each kernel function",
                                                make_command<FtraceProfile>, cli::Operands::end_the_options};

}  // namespace sonde::features
