// Follows the processes that generate code, and the files in which they name it. A container's go with the container,
// and the others are overwritten by the next process that has the id.
#pragma once
#include <sys/types.h>

#include <list>
#include <map>
#include <set>

#include "base/file.h"
#include "perfdata/extension_record.h"
#include "perfdata/features.h"
#include "perfdata/side_band.h"
#include "store/build_id_cache.h"

namespace sonde::capture {

class JitKeeper {
 public:
  // Larger files are copied only from containers.
  static constexpr int64_t largest_own_file = 64 << 20;

  struct Change {
    std::shared_ptr<const UniqueFd> fd;  // Null if the copy is to be removed.
    std::string name;
    BuildId id;
    store::Replace replace;
  };

  explicit JitKeeper(bool makes_copies);  // If not, never call look().

  void note_mapping(const perfdata::MmapRecord& mmap, uint64_t time, bool is_binary);
  void note_task(const perfdata::TaskRecord& task);
  // The process ended a while ago. It stays known until drop_ended, which is for when no record of it is to come.
  void forget(int pid);
  void drop_ended();

  // Null for a process that generates no code.
  const perfdata::RuntimeNote* note_of(int pid) const;

  // What has changed since the last call. No record tells when a map is made, so call this now and then, and once more
  // when the workload has ended: a JVM writes its map last.
  std::vector<Change> look();
  // The copies that have been asked for. Those of containers are what a recording lists among its build ids.
  enum class Whose { all, containers };
  std::vector<perfdata::BuildIdEntry> copies(Whose whose) const;

  // Those among the sampled files of which no process named its code.
  std::vector<std::string_view> silent_runtimes(std::span<const perfdata::BuildIdEntry> sampled) const;

 private:
  struct File {
    std::string path;  // As the process knew it.
    std::shared_ptr<const UniqueFd> fd;
    bool is_foreign = false;
    std::optional<std::pair<int64_t, uint64_t>> copied;  // Its size and time then.
  };
  using MapKey = std::tuple<dev_t, ino_t, int>;  // Its folder, and the number in its name.
  struct Process {
    perfdata::RuntimeNote note;
    uint64_t first_seen = 0;
    uid_t user = 0;
    UniqueFd folder;  // A container's /tmp, which outlives the container while it is open.
    MapKey map_key;
    File map;
    std::vector<File> dumps;
    std::set<std::string_view> runtimes;
    bool has_exited = false;
    bool has_ended = false;
  };

  Process& process_of(int pid, uint64_t time);
  static void keep_dump(const perfdata::MmapRecord& mmap, Process& process);
  static UniqueFd open_map(const Process& process);
  static void look_at(const Process& process, File& file, std::vector<Change>& changes);
  static void look_at(Process& process, std::vector<Change>& changes);
  static perfdata::BuildIdEntry entry_of(const Process& process, const File& file);
  static bool has_names(const Process& process);
  void stop_following(Process& process);

  bool makes_copies_;
  uint64_t started_;
  std::list<Process> processes_;
  std::map<int, Process*> by_pid_;       // The latest holder of each.
  std::map<MapKey, Process*> followed_;  // The one that writes each map.
  std::vector<Change> last_changes_;     // Of processes that are no longer followed.
  std::set<std::string_view> named_runtimes_;
  std::set<std::string_view> seen_runtimes_;
};

}  // namespace sonde::capture
