#include "capture/runtimes/script_targets.h"

#include <fmt/format.h>

#include "base/text.h"
#include "runtimes/process_table.h"
#include "store/containers.h"

namespace sonde::capture {

bool runs_scripts(kernel::Kernel& kernel, const Target& target) {
  constexpr size_t max_processes = 8;
  std::set<int> pids;
  for (const Task& task : target.tasks) {
    if (pids.size() == max_processes || !pids.insert(task.pid).second) continue;
    const std::string maps = kernel.read_file(fmt::format("/proc/{}/maps", task.pid)).value_or("");
    for (const std::string_view line : split_list(maps, '\n')) {
      if (line.find(" r-xp ") == line.npos || line.find('/') == line.npos) continue;
      const std::string path(line.substr(line.find('/')));
      const auto file = open_regular_file(store::path_in_container(fmt::format("/proc/{}/root", task.pid), path));
      if (file && runtimes::recognize_binary(file->get(), path).kind) return true;
    }
  }
  return false;
}

}  // namespace sonde::capture
