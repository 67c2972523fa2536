// Opens each executable file as soon as its mapping is seen, and holds it open. A moment later the file may have been
// replaced or deleted, or its container may be gone.
#pragma once
#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "base/file.h"
#include "perfdata/features.h"
#include "perfdata/side_band.h"
#include "store/build_id_cache.h"
#include "store/debug_files.h"

namespace sonde::capture {

struct KeptBinary {
  // With its debug files.
  Result<> copy_to(const store::BuildIdCache& cache) const;
  std::vector<BuildId> ids_in_cache() const;  // All that the copies may have.

  std::string path;
  UniqueFd fd;
  BuildId build_id;  // Empty if it has none.
  BuildId fingerprint;
  bool is_foreign = false;  // See perfdata::FileNote.
  // Those in its container, which go with that.
  store::DebugFile debug_file;
  store::DebugFile supplement;
  BuildId supplement_id;
};

// Safe across threads.
class BinaryKeeper {
 public:
  using Binary = std::shared_ptr<const KeptBinary>;

  // The ELF file behind a user's executable mapping, checked by build id, or by inode if the record has none.
  // Null if it is out of reach. It stays open until keep_only.
  Binary keep(const perfdata::MmapRecord& mmap);
  // For later stages: what `keep` gave for this mapping, or for that of the process's parent.
  Binary kept(const perfdata::MmapRecord& mmap);
  int kept_descriptor(const perfdata::MmapRecord& mmap);  // The same, with -1 for null.
  // Those that it holds of these files, which are named as their mappings name them.
  std::vector<Binary> find(std::span<const perfdata::BuildIdEntry> files) const;

  // A process that has already ended has no root folder, but its parent's is usually the same.
  void note_task(const perfdata::TaskRecord& task);
  void forget(int32_t pid);

  size_t size() const;
  // Closes the files that neither these records nor any of the last two seconds have mapped.
  void keep_only(ByteSpan records, const perfdata::SampleLayout& layout);

 private:
  using Stamp = std::tuple<uint64_t, int64_t, uint64_t>;  // A file's inode, size and time.
  struct Build {
    Binary binary;
    Stamp stamp;
    std::chrono::steady_clock::time_point last_mapped;
  };
  // The files that mappings name alike. There are several if they have no build ids, or all the same.
  struct Namesakes {
    std::vector<std::shared_ptr<Build>> builds;
    std::map<int32_t, std::shared_ptr<Build>> by_process;  // For those that did not map the first.
  };
  using FileKey = std::tuple<std::string, BuildId, uint64_t>;  // With the inode, if there is no build id.

  static FileKey key_of(const perfdata::MmapRecord& mmap);
  static Stamp stamp_of(const std::string& path);
  static bool is_unchanged(const perfdata::MmapRecord& mmap, const Build& build);
  std::shared_ptr<Build> find_or_open(const perfdata::MmapRecord& mmap);
  std::vector<int32_t> lineage_of(int32_t pid) const;
  std::shared_ptr<Build> open_build(const perfdata::MmapRecord& mmap) const;

  mutable std::mutex mutex_;
  std::map<FileKey, Namesakes> files_;
  size_t size_ = 0;
  absl::flat_hash_map<int32_t, int32_t> parents_;
};

}  // namespace sonde::capture
