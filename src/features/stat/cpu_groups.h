// Which CPUs form a cluster, or share a cache: the places of --per-cluster and --per-cache.
#pragma once
#include <map>

#include "kernel/kernel.h"
#include "perfdata/features.h"

namespace sonde::features {

struct CpuGroup {
  int level = 0;  // Of a cache.
  int id = -1;    // A cluster's own, or the first CPU of a cache.
};
using CpuGroups = std::map<int, CpuGroup>;  // By CPU.

Result<CpuGroups> read_cpu_clusters(kernel::Kernel& kernel);
// By the description of a machine. Level 0 is each CPU's last.
Result<CpuGroups> group_cpus_by_cache(const perfdata::Features& machine, int level);

}  // namespace sonde::features
