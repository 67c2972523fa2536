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

namespace sonde::capture {

// Safe across threads.
class BinaryKeeper {
 public:
  struct Binary {
    UniqueFd fd;
    BuildId build_id;  // Empty if it has none.
    std::chrono::steady_clock::time_point last_mapped;
  };

  // The ELF file behind a user's executable mapping, checked by build id, or by inode if the record has none.
  // Null if it is out of reach. The result lasts until keep_only.
  const Binary* keep(const perfdata::MmapRecord& mmap);
  int kept_descriptor(const perfdata::MmapRecord& mmap);  // The same, with -1 for null.
  // Those of the files that it holds. What stops one, such as a full or read-only folder, would stop the rest.
  Result<> copy_to(const store::BuildIdCache& cache, std::span<const perfdata::BuildIdEntry> files) const;

  // A process that has already ended has no root folder, but its parent's is usually the same.
  void note_task(const perfdata::TaskRecord& task);
  void forget(int32_t pid);

  size_t size() const;
  // Closes the files that neither these records nor any of the last two seconds have mapped.
  void keep_only(ByteSpan records, const perfdata::SampleLayout& layout);

 private:
  using FileKey = std::tuple<uint32_t, uint32_t, uint64_t, uint64_t, std::string>;

  Binary* find_or_open(const perfdata::MmapRecord& mmap);
  std::vector<std::string> places_of(const perfdata::MmapRecord& mmap) const;
  std::optional<Binary> open_binary(const perfdata::MmapRecord& mmap) const;

  mutable std::mutex mutex_;
  std::map<BuildId, Binary> by_build_id_;
  std::map<FileKey, Binary> without_build_id_;
  absl::flat_hash_map<int32_t, int32_t> parents_;
};

}  // namespace sonde::capture
