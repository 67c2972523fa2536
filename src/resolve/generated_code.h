// The names that processes gave to code of their own making, in perf-PID.map and jitdump files. These speak of
// addresses, not of mappings, so they apply to any kind of memory, however often it is mapped anew.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "perfdata/event_table.h"
#include "resolve/address_space.h"
#include "resolve/dso_table.h"

namespace sonde::resolve {

class GrowingJitFile;

class GeneratedCode {
 public:
  struct Location {
    const Dso* dso = nullptr;
    FileOffset offset{};
    bool is_lasting = true;  // False if other code was at the address at other times.
  };

  GeneratedCode(DsoTable& dsos, store::ImageStore& store) : dsos_(dsos), store_(store) {}

  // As for Machine: these on one thread, and between them `find` on any number.
  void learn_clock(const perfdata::EventTable& events);
  void note_mapping(const perfdata::MmapRecord& mmap, const Dso& dso, uint64_t time);
  void note_task(const perfdata::TaskRecord& task, uint64_t time);
  // For a live machine, whose code is named only by what this has read. Returns the processes that have added some.
  std::vector<int32_t> read_new_names();
  // Forgets the other processes, and adds the files of these to `dsos`.
  void keep_only(const std::function<bool(int32_t pid)>& is_known, absl::flat_hash_set<const Dso*>& dsos);

  // `mapping` is what the process has at the address, or null. Empty if that is a binary, or nothing names the address.
  std::optional<Location> find(int32_t pid, const Mapping* mapping, RuntimeAddress address, uint64_t time) const;

 private:
  struct File {
    const Dso* dso = nullptr;
    uint64_t announced = 0;  // When the runtime mapped a dump to make it known. 0 if that was before the recording.
    std::shared_ptr<GrowingJitFile> growing;
  };
  // Of one holder of a process id.
  struct Names {
    uint64_t born = 0;
    File map;
    std::vector<File> dumps;  // By time: a process may exec.
    bool is_followed = false;
    bool has_exited = false;
  };

  std::optional<Location> find_in_process(int32_t pid, RuntimeAddress address, uint64_t time) const;
  std::optional<Location> find_in_dump(const File& dump, const Dso* map, RuntimeAddress address, uint64_t time) const;

  DsoTable& dsos_;
  store::ImageStore& store_;
  bool clock_is_monotonic_ = false;
  absl::flat_hash_map<int32_t, std::vector<Names>> by_process_;
};

}  // namespace sonde::resolve
