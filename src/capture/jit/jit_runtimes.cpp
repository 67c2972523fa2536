#include "capture/jit/jit_runtimes.h"

#include <cstdlib>

#include <fmt/format.h>

#include "base/text.h"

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

}  // namespace

std::map<std::string, std::string> jit_environment() {
  std::map<std::string, std::string> environment;
  for (const JitSwitch& setting : jit_switches) {
    const char* own = std::getenv(setting.variable);
    if (!own || !*own) {
      environment[setting.variable] = setting.value;
    } else if (setting.is_option_list) {
      environment[setting.variable] = fmt::format("{} {}", setting.value, own);
    }
  }
  return environment;
}

std::optional<std::string_view> jit_runtime_of(std::string_view path) {
  const std::string_view name = base_name(path);
  if (is_recent_python(name)) return "Python";
  if (name == "node" || name == "nodejs" || name.starts_with("libnode.so")) return "Node.js";
  if (name == "libjvm.so") return "Java";
  if (name == "libcoreclr.so") return ".NET";
  return std::nullopt;
}

}  // namespace sonde::capture
