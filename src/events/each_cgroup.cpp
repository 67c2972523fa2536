#include "events/each_cgroup.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/regex.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

void add_cgroups_below(kernel::Kernel& kernel, const std::string& root, const std::string& name,
                       std::vector<std::string>& names) {
  const auto entries = kernel.list_folder(fmt::format("{}/{}", root, name));
  if (!entries) return;  // A control file.
  names.push_back(name.empty() ? "/" : name);
  for (const std::string& entry : *entries) {
    add_cgroups_below(kernel, root, name.empty() ? entry : fmt::format("{}/{}", name, entry), names);
  }
}

Result<std::vector<std::string>> cgroups_matching(kernel::Kernel& kernel, const std::string& pattern) {
  // A dot is common in names, so alone it makes no pattern.
  if (pattern.find_first_of("{}[]()|*+?^$") == std::string::npos) return std::vector{pattern};
  const std::string what = fmt::format("cannot use the cgroup pattern '{}'", pattern);
  std::vector<std::string> names;
  add_cgroups_below(kernel, SONDE_TRY(kernel::find_cgroup_root(kernel)), "", names);
  const auto regex = Regex::compile(fmt::format("^({})", pattern));
  if (!regex) return fail_usage(what, "it is not a regular expression", "write '.*' for any text");
  std::erase_if(names, [&](const std::string& name) { return !regex->is_found_in(name); });
  if (names.empty()) return fail(what, "no cgroup's name starts that way");
  return names;
}

}  // namespace

Result<Plan> repeat_in_cgroups(kernel::Kernel& kernel, const Plan& plan, const std::vector<std::string>& patterns) {
  Plan repeated;
  for (const std::string& pattern : patterns) {
    for (const std::string& cgroup : SONDE_TRY(cgroups_matching(kernel, pattern))) {
      if (std::ranges::count(repeated, cgroup, &PlannedEvent::cgroup)) continue;
      for (const PlannedEvent& event : plan) repeated.emplace_back(event).cgroup = cgroup;
    }
  }
  return repeated;
}

}  // namespace sonde::events
