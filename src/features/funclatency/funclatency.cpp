// `funclatency`: how long a function's calls take, and why the slow ones are slow.
#include <condition_variable>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "cli/quantities.h"
#include "command/injection.h"
#include "command/record_command.h"
#include "command/result_file.h"
#include "features/funclatency/function_lookup.h"
#include "features/funclatency/latency_output.h"

namespace sonde::features {
namespace {

Result<uint64_t> parse_slow_threshold(std::string_view text) {
  if (const auto time = cli::parse_fine_duration(text)) return time->count();
  return cli::bad_value("it is not a time with its unit", "write 50ms, 200us or 1.5s");
}

Result<std::chrono::milliseconds> parse_latency_interval(std::string_view text) {
  const auto time = cli::parse_duration(parse_unsigned(trim(text)) ? std::string(text) + "ms" : std::string(text));
  if (!time || time->count() < 10)
    return cli::bad_value("it is not a number of milliseconds from 10 up, or a time such as 2s");
  return *time;
}

// The spans of time of the slow calls.
class SlowSpans {
 public:
  explicit SlowSpans(std::span<const FunctionLatency> latencies) {
    for (const FunctionLatency& latency : latencies) {
      for (const ExplainedCall& call : latency.slow_calls) {
        uint64_t& start = starts_.try_emplace({call.kept.tid, call.kept.end}, call.kept.start).first->second;
        start = std::min<uint64_t>(start, call.kept.start);
      }
    }
    // A call within another stands for that too.
    for (auto later = starts_.rbegin(); later != starts_.rend() && std::next(later) != starts_.rend(); ++later) {
      auto& [key, start] = *std::next(later);
      if (key.first == later->first.first) start = std::min(start, later->second);
    }
  }

  bool has_end(int32_t tid, uint64_t time) const { return starts_.contains({tid, time}); }
  bool has(int32_t tid, uint64_t time) const {
    const auto next = starts_.lower_bound({tid, time});
    return next != starts_.end() && next->first.first == tid && next->second < time;
  }

 private:
  std::map<std::pair<int32_t, uint64_t>, uint64_t> starts_;  // By thread and end.
};

class FunctionLatencyCommand : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
               {0, "slower-than=TIME", cli::parsed_into(&slow_threshold_, parse_slow_threshold),
                "Explain the calls that take this long, such as 50ms, instead of the slowest 1%"},
               {'I', "interval-print=MS", cli::parsed_into(&interval_, parse_latency_interval),
                "Also print counts and percentiles this often"},
               {0, "json", &is_json_, "Print JSON instead of text"},
               {'o', "output=FILE", &path_, "Print to this file instead of standard output"},
               {0, "record=FILE", &kept_path_, "Keep the slow calls' samples and waits, for flame and report"},
               {'x', "exec=FILE", &homes_.file, "Look for the functions in this program or library"},
           } +
           cli::picked_options(recorder_.options(), "p:pid with-children a:all-cpus F:freq m:mmap-pages");
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    const auto dashes = std::ranges::find(operands, "--");
    const std::span<const std::string> names(operands.begin(), dashes),
        command(dashes + (dashes != operands.end()), operands.end());
    SONDE_TRY(find_functions(names, command, context));
    std::vector<std::string> spared;
    if (!kept_path_.empty()) spared.push_back(kept_path_);
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(path_, spared));
    std::optional<Output> own_output;
    if (!file.is_standard_output()) own_output.emplace(file.fd());
    Output& out = own_output ? *own_output : context.out;

    const UniqueFd scratch = SONDE_TRY(make_temporary_file());
    command::InputOptions input{fmt::format("/proc/self/fd/{}", scratch.get())};
    std::vector<FunctionLatency> latencies;
    CapturedCalls captured;
    if (interval_) SONDE_TRY(file.start());
    const Exit exit = SONDE_TRY(time_calls(command, input.path(), latencies, captured, out, context));

    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input.open(context));
    SONDE_TRY(explain_calls(*recording, captured.kept, slow_threshold_, latencies));
    SONDE_TRY(file.start());
    is_json_ ? print_latencies_as_json(out, latencies) : print_latencies(out, latencies, slow_threshold_ != 0);
    SONDE_TRY(out.flush());
    if (std::ranges::all_of(latencies, [](const FunctionLatency& latency) { return latency.counts.calls == 0; }))
      context.notes.note(
          "no call was seen; the function may be inlined, or the program may use another file's copy of it");
    if (!kept_path_.empty()) SONDE_TRY(keep_slow_calls(input, recording->metadata().events, latencies, context));
    return exit;
  }

 private:
  Result<> find_functions(std::span<const std::string> names, std::span<const std::string> command, Context& context) {
    capture::TargetOptions& target = recorder_.settings().target;
    if (names.empty()) return fail_usage("no function is named", {}, "write: sonde funclatency FUNCTION -- COMMAND");
    if (command.empty() && !target.names_tasks() && !target.all_cpus)
      return fail_usage("there is nothing to measure", {}, "add '-- COMMAND' after the functions, or -p PID");
    if (!context.kernel.credentials().may_monitor)
      return fail("cannot time calls", "probes and BPF need privileges", "run as root");
    if (target.names_tasks()) {
      Output nowhere;
      Notes repeated(nowhere);
      const std::set<int> pids =
          SONDE_TRY(capture::resolve_target(context.kernel, target, false, repeated)).processes(context.kernel, 0);
      process_count_ = pids.size();
      if (!pids.empty()) homes_.pid = *pids.begin();
    } else if (!target.all_cpus) {
      process_count_ = 1;
      homes_.program = command.front();
    }
    probe::Workspace workspace({.search = {.buildid_dir = context.buildid_dir}, .namespace_pid = homes_.pid},
                               context.kernel, context.notes);
    functions_ = SONDE_TRY(find_timed_functions(names, homes_, workspace));
    return {};
  }

  Result<Exit> time_calls(std::span<const std::string> command, const std::string& path,
                          std::vector<FunctionLatency>& latencies, CapturedCalls& captured, Output& out,
                          Context& context) {
    // Processes may start between now and when they are looked for again.
    constexpr uint32_t spare_processes = 256;
    const auto timer =
        SONDE_TRY(CallTimer::start(context.kernel, functions_, slow_threshold_,
                                   process_count_ == 0 ? 0 : process_count_ + spare_processes, context.notes));
    capture::RecordOptions& options = recorder_.settings();
    options.output = path;
    options.off_cpu = options.keeps_few_samples = true;
    // So that the short waits which are sampled are a small part of a slow call.
    options.wait_threshold = std::chrono::nanoseconds(
        slow_threshold_ == 0 ? 250'000 : std::clamp<uint64_t>(slow_threshold_ / 20, 50'000, 1'000'000));
    std::jthread printer;
    const auto on_change = [&](bool is_on) {
      printer = is_on && interval_
                    ? std::jthread([&](const std::stop_token& stop) { print_intervals(*timer, out, stop); })
                    : std::jthread();
    };
    add_call_capture(*timer, captured, on_change, options.features);
    const Exit exit = SONDE_TRY(recorder_.run(command, context));
    for (size_t index = 0; index < functions_.size(); ++index)
      latencies.push_back({&functions_[index], captured.counts.at(index), timer->bias_of(index)});
    return exit;
  }

  void print_intervals(const CallTimer& timer, Output& out, const std::stop_token& stop) const {
    const auto start = std::chrono::steady_clock::now();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    std::vector<CallCounts> earlier(functions_.size());
    for (int count = 1;
         !never.wait_until(lock, stop, start + count * interval_.value(), [&] { return stop.stop_requested(); });
         ++count) {
      const std::vector<CallCounts> counts = timer.read_counts();
      std::vector<FunctionLatency> latencies(counts.size());
      for (size_t index = 0; index < counts.size(); ++index)
        latencies[index] = {&functions_[index], counts[index].since(earlier[index])};
      earlier = counts;
      const double seconds = std::chrono::duration<double>(count * interval_.value()).count();
      is_json_ ? print_latency_interval_as_json(out, latencies, seconds)
               : print_latency_interval(out, latencies, seconds, count == 1);
      std::ignore = out.flush();  // A failure shows again at the end.
    }
  }

  Result<> keep_slow_calls(const command::InputOptions& input, const perfdata::EventTable& events,
                           std::span<const FunctionLatency> latencies, Context& context) const {
    const SlowSpans slow(latencies);
    command::InjectOptions options{.input = input, .output = kept_path_};
    options.input.recording.reading.batch_bytes =
        UINT64_MAX;  // A call's samples were written when it ended, out of order.
    options.keeps_sample = [&](perfdata::Record record) {
      const uint32_t event = events.index_of(record);
      perfdata::Sample sample;
      if (event >= events.size() || !events.layout(event).decode(record, sample)) return false;
      return events[event].name == call_event_name ? slow.has_end(sample.tid, sample.time)
                                                   : slow.has(sample.tid, sample.time);
    };
    SONDE_TRY(command::run_injection(options, context));
    context.notes.note(fmt::format("wrote the slow calls to {0}; see them with 'sonde flame -i {0}'", kept_path_));
    return {};
  }

  command::RecordCommand recorder_;
  FunctionHomes homes_;
  uint64_t slow_threshold_ = 0;
  std::optional<std::chrono::milliseconds> interval_;
  bool is_json_ = false;
  std::string path_ = "-", kept_path_;
  uint32_t process_count_ = 0;  // 0 for all.
  std::vector<probe::TimedFunction> functions_;
};

}  // namespace

extern const CommandInfo funclatency_command{
    "funclatency", "FUNCTION... [-- COMMAND...]", "Time the calls of functions, and explain the slow ones",
    make_command<FunctionLatencyCommand>, cli::Operands::anywhere_before_dashes};

}  // namespace sonde::features
