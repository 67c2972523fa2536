#include "capture/runtimes/script_targets.h"

#include <fmt/format.h>

#include "base/text.h"
#include "store/containers.h"

namespace sonde::capture {

std::vector<MappedRuntime> find_mapped_runtimes(kernel::Kernel& kernel, const Target& target) {
  constexpr size_t max_processes = 8;
  std::set<int> pids;
  std::vector<MappedRuntime> found;
  for (const Task& task : target.tasks) {
    if (pids.size() == max_processes || !pids.insert(task.pid).second) continue;
    const std::string maps = kernel.read_file(fmt::format("/proc/{}/maps", task.pid)).value_or("");
    for (std::string_view line : split_list(maps, '\n')) {
      if (line.find(" r-xp ") == line.npos || line.find('/') == line.npos) continue;
      const std::string path(line.substr(line.find('/')));
      const auto file = open_regular_file(store::path_in_container(fmt::format("/proc/{}/root", task.pid), path));
      runtimes::RecognizedBinary binary =
          file ? runtimes::recognize_binary(file->get(), path) : runtimes::RecognizedBinary();
      if (!binary.kind) continue;
      const uint64_t start = parse_hex(take_until(line, '-')).value_or(0);
      take_word(line);
      take_word(line);
      found.push_back({task.pid, std::move(binary), start, FileOffset{parse_hex(take_word(line)).value_or(0)}});
    }
  }
  return found;
}

}  // namespace sonde::capture
