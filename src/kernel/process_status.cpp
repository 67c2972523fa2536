#include "kernel/process_status.h"

#include <fmt/format.h>

#include "base/lines.h"

namespace sonde::kernel {

std::string status_field(Kernel& kernel, std::string_view task, std::string_view key) {
  const std::string text = kernel.read_file(fmt::format("/proc/{}/status", task)).value_or("");
  for (LineReader lines(text); auto line = lines.next();) {
    if (take_until(*line, ':') == key) return std::string(take_word(*line));
  }
  return {};
}

bool is_in_user_namespace(Kernel& kernel) {
  const auto map = kernel.read_file("/proc/self/uid_map");
  return map && map->find("4294967295") == std::string::npos;
}

bool has_capability(Kernel& kernel, Capability capability) {
  const uint64_t effective = parse_hex(status_field(kernel, "self", "CapEff")).value_or(0);
  return (effective >> static_cast<int>(capability) & 1) != 0 && !is_in_user_namespace(kernel);
}

}  // namespace sonde::kernel
