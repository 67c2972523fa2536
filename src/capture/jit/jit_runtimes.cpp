#include "capture/jit/jit_runtimes.h"

#include <cstdlib>
#include <ctime>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/jit/v8_logs.h"
#include "capture/live_run.h"

namespace sonde::capture {
namespace {

constexpr std::string_view node_title = "Node.js";

struct JitSwitch {
  const char* variable;
  std::string_view value;
  bool is_option_list = false;
  std::string_view unless_v8_profiles;  // More options.
};

constexpr JitSwitch jit_switches[] = {
    {"PYTHONPERFSUPPORT", "1"},
    // With the second option, V8's own profiler takes a lock in its signal handler, and can hang the program.
    {"NODE_OPTIONS", "--perf-basic-prof", true, " --interpreted-frames-native-stack"},
    // A JVM older than 17 has no map to write, and must still start.
    {"JAVA_TOOL_OPTIONS",
     "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+PreserveFramePointer -XX:+DumpPerfMapAtExit",
     true},
    {"DOTNET_PerfMapEnabled", "1"},
};

// Also inside a shell's command.
bool starts_v8_profiler(std::string_view words) {
  return std::ranges::any_of(split_list(words, ' '),
                             [](std::string_view word) { return word == "--prof" || word == "--cpu-prof"; });
}

// Python has had its trampolines since 3.12.
bool is_recent_python(std::string_view name) {
  if (name.starts_with("lib")) name.remove_prefix(3);
  if (take_until(name, '.') != "python3") return false;
  return parse_unsigned(name.substr(0, name.find_first_not_of("0123456789"))).value_or(0) >= 12;
}

class V8LogStage : public stream::RecordSink {
 public:
  explicit V8LogStage(const StageSlot& slot) : events_(slot.input), next_(slot.next) {}

  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      if (record.type() != perfdata::RecordType::mmap2 && record.type() != perfdata::RecordType::mmap) return;
      const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
      const auto* mmap = decoded ? std::get_if<perfdata::MmapRecord>(&*decoded) : nullptr;
      if (mmap && jit_runtime_of(mmap->path) == node_title) logs_.note_process(mmap->pid);
    });
    return next_.write(chunk);
  }
  Result<> end_round(double backlog) override { return next_.end_round(backlog); }
  Result<> finish() override {
    logs_.remove();
    return next_.finish();
  }

 private:
  const perfdata::EventTable& events_;
  stream::RecordSink& next_;
  V8Logs logs_;
};

// Null for a runtime that sonde has no reader for.
const image::ScriptImage* functions_read_from(LiveRun& run, std::string_view title) {
  const auto kinds = runtimes::runtime_kinds();
  const auto kind = std::ranges::find(kinds, title, &runtimes::RuntimeKind::title);
  return kind == kinds.end() ? nullptr : run.runtimes().images()[kind - kinds.begin()].get();
}

class JitFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions&) override {
    return {
        {0, "jit", &sets_switches_, "Make .NET, Python, Node.js and Java name their generated code, where -g cannot"}};
  }

  Result<bool> prepare(LiveRun& run) override {
    if (sets_switches_ && run.command().empty()) {
      return fail_usage("--jit needs a command", "a runtime reads its switches when it starts",
                        "leave it out: the map of a runtime that was started with its switches is found anyway");
    }
    const char* node_options = std::getenv("NODE_OPTIONS");
    v8_profiles_ =
        std::ranges::any_of(run.command(), starts_v8_profiler) || (node_options && starts_v8_profiler(node_options));
    auto& clock = run.options().session.sampling.clock_id;
    if (sets_switches_ && !clock) clock = CLOCK_MONOTONIC;  // The clock of jitdump files.
    return true;
  }

  // Options that the user's environment holds are kept, and win.
  void prepare_workload(WorkloadOptions& workload) override {
    if (!sets_switches_) return;
    for (const JitSwitch& setting : jit_switches) {
      const char* own = std::getenv(setting.variable);
      const std::string value = fmt::format("{}{}", setting.value, v8_profiles_ ? "" : setting.unless_v8_profiles);
      if (!own || !*own) {
        workload.environment[setting.variable] = value;
      } else if (setting.is_option_list) {
        workload.environment[setting.variable] = fmt::format("{} {}", value, own);
      }
    }
  }

  stream::RecordSink& add_stage(LiveRun&, const StageSlot& slot) override {
    return sets_switches_ ? stage_.emplace(slot) : slot.next;
  }

  void explain(LiveRun& run, RunTotals& totals) override {
    if (sets_switches_ || !run.jit_files()) return;
    const bool was_never_tried = run.options().script_frames && !run.live_sources().runtimes;
    std::vector<std::string_view> need_stacks, need_switches;
    for (const std::string_view title : run.jit_files()->silent_runtimes(totals.sampled_files)) {
      const image::ScriptImage* functions = functions_read_from(run, title);
      if (functions && functions->function_count() > 0) continue;
      (functions && was_never_tried ? need_stacks : need_switches).push_back(title);
    }
    const auto advise = [&](const std::vector<std::string_view>& titles, std::string_view remedy) {
      if (titles.empty()) return;
      run.notes().note(fmt::format("{} did not name the functions of its programs; {} to see them",
                                   fmt::join(titles, " and "), remedy));
    };
    advise(need_stacks, "record with a plain -g");
    advise(need_switches, "start it under 'sonde record --jit'");
  }

 private:
  bool sets_switches_ = false;
  bool v8_profiles_ = false;
  std::optional<V8LogStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_jit_feature() { return std::make_unique<JitFeature>(); }

std::optional<std::string_view> jit_runtime_of(std::string_view path) {
  const std::string_view name = base_name(path);
  if (is_recent_python(name)) return "Python";
  if (name == "node" || name == "nodejs" || name.starts_with("libnode.so")) return node_title;
  if (name == "libjvm.so") return "Java";
  if (name == "libcoreclr.so") return ".NET";
  return std::nullopt;
}

}  // namespace sonde::capture
