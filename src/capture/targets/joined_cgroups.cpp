#include "capture/targets/joined_cgroups.h"

#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sonde::capture {

void join_cgroups(TargetOptions& target) {
  if (target.cgroups.size() < 2) return;
  std::set<std::string> paths;
  for (const std::string& name : target.cgroups) {
    if (!name.empty()) paths.insert(std::filesystem::path("/" + name + "/").lexically_normal());
  }
  // A cgroup's events include those of the cgroups below it, which would then show twice.
  std::vector<std::string> outermost;
  for (const std::string& path : paths) {
    if (outermost.empty() || !path.starts_with(outermost.back())) outermost.push_back(path);
  }
  for (std::string& path : outermost) path = path.size() > 1 ? path.substr(1, path.size() - 2) : path;
  target.cgroups = {fmt::to_string(fmt::join(outermost, ","))};
}

}  // namespace sonde::capture
