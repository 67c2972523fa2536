// Holds on to the files in which runtimes name their generated code, where they would be out of reach after the
// recording: a container's perf-PID.map, and its jitdump files.
#pragma once
#include <chrono>
#include <map>
#include <set>

#include "base/file.h"
#include "kernel/kernel.h"
#include "perfdata/features.h"
#include "perfdata/side_band.h"
#include "store/build_id_cache.h"

namespace sonde::capture {

class JitKeeper {
 public:
  explicit JitKeeper(kernel::Kernel& kernel) : kernel_(kernel) {}

  void note_mapping(const perfdata::MmapRecord& mmap);
  // No record tells when a map is made, so call this now and then.
  void look_for_maps();

  // The process has ended. Its files stay until drop_ended, which is for when no later sample can need them.
  void forget(int pid);
  void drop_ended();

  // Adds the entries by which readers find the copies. Call once the workload has ended: a JVM writes its map last.
  Result<> copy_to(const store::BuildIdCache& cache, std::vector<perfdata::BuildIdEntry>& entries);

  // Those among the sampled files of which no process named its code.
  std::vector<std::string_view> silent_runtimes(std::span<const perfdata::BuildIdEntry> sampled);

 private:
  struct File {
    int pid = 0;       // As the recording numbers it.
    std::string path;  // As the process knew it.
    bool is_dump = false;
    UniqueFd fd;
    bool has_ended = false;
  };

  struct AwaitedMap {
    int pid = 0;
    std::string name;
    UniqueFd folder;  // The container's /tmp, which outlives the container while it is open.
  };

  void await_map(int pid);
  void keep_dump(const perfdata::MmapRecord& mmap);
  void open_awaited_maps();
  bool has_names(int pid) const;

  kernel::Kernel& kernel_;
  std::vector<File> files_;
  std::vector<AwaitedMap> awaited_;
  std::set<int> with_generated_code_;
  std::set<int> with_names_;
  std::map<std::string_view, std::set<int>> runtime_processes_;
  std::set<std::string_view> named_runtimes_;  // By a process that has been forgotten.
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace sonde::capture
