#include "capture/jit/jit_runtimes.h"

#include <cstdlib>
#include <ctime>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/live_run.h"

namespace sonde::capture {
namespace {

struct JitSwitch {
  const char* variable;
  std::string_view value;
  bool is_option_list = false;
};

constexpr JitSwitch jit_switches[] = {
    {"PYTHONPERFSUPPORT", "1"},
    {"NODE_OPTIONS", "--perf-basic-prof --interpreted-frames-native-stack", true},
    // A JVM older than 17 has no map to write, and must still start.
    {"JAVA_TOOL_OPTIONS",
     "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+PreserveFramePointer -XX:+DumpPerfMapAtExit",
     true},
    {"DOTNET_PerfMapEnabled", "1"},
};

// Python has had its trampolines since 3.12.
bool is_recent_python(std::string_view name) {
  if (name.starts_with("lib")) name.remove_prefix(3);
  if (take_until(name, '.') != "python3") return false;
  return parse_unsigned(name.substr(0, name.find_first_not_of("0123456789"))).value_or(0) >= 12;
}

class JitFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions&) override {
    return {{0, "jit", &sets_switches_, "Make Python, Node.js, Java and .NET name their generated code"}};
  }

  Result<bool> prepare(LiveRun& run) override {
    if (sets_switches_ && run.command().empty()) {
      return fail_usage("--jit needs a command", "a runtime reads its switches when it starts",
                        "leave it out: the map of a runtime that was started with its switches is found anyway");
    }
    auto& clock = run.options().session.sampling.clock_id;
    if (sets_switches_ && !clock) clock = CLOCK_MONOTONIC;  // The clock of jitdump files.
    return true;
  }

  // Options that the user's environment holds are kept, and win.
  void prepare_workload(WorkloadOptions& workload) override {
    if (!sets_switches_) return;
    for (const JitSwitch& setting : jit_switches) {
      const char* own = std::getenv(setting.variable);
      if (!own || !*own) {
        workload.environment[setting.variable] = setting.value;
      } else if (setting.is_option_list) {
        workload.environment[setting.variable] = fmt::format("{} {}", setting.value, own);
      }
    }
  }

  void explain(LiveRun& run, RunTotals& totals) override {
    if (sets_switches_ || !run.jit_files()) return;
    const auto silent = run.jit_files()->silent_runtimes(totals.sampled_files);
    if (silent.empty()) return;
    run.notes().note(
        fmt::format("{} did not name the functions of its programs; start it under 'sonde record --jit' to see them",
                    fmt::join(silent, " and ")));
  }

 private:
  bool sets_switches_ = false;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_jit_feature() { return std::make_unique<JitFeature>(); }

std::optional<std::string_view> jit_runtime_of(std::string_view path) {
  const std::string_view name = base_name(path);
  if (is_recent_python(name)) return "Python";
  if (name == "node" || name == "nodejs" || name.starts_with("libnode.so")) return "Node.js";
  if (name == "libjvm.so") return "Java";
  if (name == "libcoreclr.so") return ".NET";
  return std::nullopt;
}

}  // namespace sonde::capture
