#include "features/stat/cpu_groups.h"

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/machine.h"

namespace sonde::features {

Result<CpuGroups> read_cpu_clusters(kernel::Kernel& kernel) {
  CpuGroups groups;
  for (const int cpu : kernel::online_cpus(kernel)) {
    if (const auto id =
            kernel::read_number(kernel, fmt::format("/sys/devices/system/cpu/cpu{}/topology/cluster_id", cpu)))
      groups[cpu].id = static_cast<int>(*id);
  }
  if (groups.empty())
    return fail("cannot show the counts by cluster", "this kernel describes none", "try --per-cache=L2");
  return groups;
}

Result<CpuGroups> group_cpus_by_cache(const perfdata::Features& machine, int level) {
  CpuGroups groups;
  ByteReader reader = machine.reader(perfdata::Feature::cache);
  reader.read<uint32_t>();  // The version.
  for (auto count = reader.read<uint32_t>(); count > 0 && reader.ok(); --count) {
    const auto own_level = static_cast<int>(reader.read<uint32_t>() & INT32_MAX);
    reader.take(3 * sizeof(uint32_t));  // Its lines, sets and ways, and then its type and size.
    for (int skipped = 0; skipped < 2; ++skipped) perfdata::read_feature_string(reader);
    const std::vector<int> cpus = parse_cpu_list(perfdata::read_feature_string(reader)).value_or(std::vector<int>());
    for (const int cpu : cpus) {
      if (level == 0 ? own_level > groups[cpu].level : own_level == level) groups[cpu] = {own_level, cpus.front()};
    }
  }
  if (!groups.empty()) return groups;
  return fail("cannot show the counts by cache",
              level == 0 ? "the machine describes none" : fmt::format("the machine describes none of level {}", level));
}

}  // namespace sonde::features
