// Copies of the files that were profiled, by build id, in the layout of perf's ~/.debug:
//
//   PATH/OF/FILE/ID/elf          also "debug", "vdso", "kallsyms" and our own "jit"
//   .build-id/ID[:2]/ID[2:]      a link to that folder
//
// Entries appear whole or not at all, so threads and processes may share a cache.
#pragma once
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/build_id.h"
#include "base/result.h"

namespace sonde::store {

inline constexpr std::string_view kallsyms_name = "[kernel.kallsyms]";

enum class CachedPart { elf, debug, vdso, kallsyms, jit };

// Stripping keeps the build id, so of two files with one id the larger is the one to have.
enum class Replace { if_smaller, always };

// What a recording's list of build ids calls the kept copy of a process's perf-PID.map or jitdump.
std::string kept_jit_name(int32_t pid, bool is_dump);

struct KeptJitFile {
  std::string name;
  BuildId build_id;
};

struct CacheEntry {
  BuildId build_id;
  std::string name;  // The path that the file had, or a name in brackets.
  uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_used;
};

class BuildIdCache {
 public:
  // If `folder` is empty, PERF_BUILDID_DIR or ~/.debug.
  explicit BuildIdCache(std::string folder = {});

  const std::string& folder() const { return folder_; }
  // Where the part would be. It may not exist.
  std::string path_of(const BuildId& id, CachedPart part) const;
  bool contains(const BuildId& id) const;

  // Keeps the open file, which may be deleted or belong to a container; `name` is the path that the process knew.
  // Cheap if the cache has it already. Leaves the descriptor's position alone.
  Result<> add_file(int fd, std::string_view name, const BuildId& id, CachedPart part = CachedPart::elf,
                    Replace replace = Replace::if_smaller) const;
  Result<> add_bytes(ByteSpan bytes, std::string_view name, const BuildId& id, CachedPart part) const;
  // Keeps the running kernel's vDSO, and gives its build id.
  Result<BuildId> add_vdso() const;
  // Keeps the running kernel's symbols, unless their addresses are hidden. About 60 ms, once for each kernel build.
  Result<> add_kallsyms(const BuildId& kernel_id) const;
  // Keeps a perf-PID.map or jitdump under a fresh id. The recording must list the result among its build ids.
  Result<KeptJitFile> add_jit_file(int fd, int32_t pid, bool is_dump) const;

  std::vector<CacheEntry> entries() const;  // By name, then id.
  Result<> remove(const BuildId& id) const;

 private:
  std::string link_of(const BuildId& id) const;
  bool refresh(const BuildId& id, CachedPart part) const;
  template <typename Fill>
  Result<> add(std::string_view name, const BuildId& id, CachedPart part, Fill fill) const;

  std::string folder_;
};

}  // namespace sonde::store
