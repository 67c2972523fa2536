// Copies of the files that were profiled, by build id, in the layout of perf's ~/.debug:
//
//   PATH/OF/FILE/ID/elf          also "debug", "vdso", "kallsyms" and our own "jit" and "code"
//   .build-id/ID[:2]/ID[2:]      a link to that folder
//
// A program without a build id, or whose id another program has in the cache, is kept under its fingerprint instead.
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

enum class CachedPart { elf, debug, vdso, kallsyms, jit, kernel_code };

// Stripping keeps the build id, so of two files with one id the larger is the one to have.
enum class Replace { never, if_smaller, always };

// What only series of files have asked for goes again with the last of those. See series_claims.h.
enum class Tenure { lasting, series };

// What a recording's list of build ids calls the kept copy of a process's perf-PID.map or jitdump.
std::string kept_jit_name(int32_t pid, bool is_dump);

// Whether one open file starts with what the other holds, going by the two ends of that.
bool continues_file(int whole, int start);

struct CacheEntry {
  BuildId build_id;
  std::string name;  // The path that the file had, or a name in brackets.
  uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_used;
};

class BuildIdCache {
 public:
  // If `folder` is empty, PERF_BUILDID_DIR or ~/.debug.
  explicit BuildIdCache(std::string folder = {}, Tenure tenure = Tenure::lasting);

  const std::string& folder() const { return folder_; }
  // Where the part would be. It may not exist.
  std::string path_of(const BuildId& id, CachedPart part) const;
  bool contains(const BuildId& id) const;

  // Keeps the open file, which may be deleted or belong to a container; `name` is the path that the process knew.
  // Cheap if the cache has it already. Leaves the descriptor's position alone.
  Result<> add_file(int fd, std::string_view name, const BuildId& id, CachedPart part = CachedPart::elf,
                    Replace replace = Replace::if_smaller) const;
  // The same for a program. Keeps nothing if the file has been overwritten since it had that fingerprint.
  Result<> add_program(int fd, std::string_view name, const BuildId& id, const BuildId& fingerprint,
                       Replace replace) const;
  Result<> add_bytes(ByteSpan bytes, std::string_view name, const BuildId& id, CachedPart part,
                     Replace replace = Replace::never) const;
  // Keeps the running kernel's vDSO, and gives its build id.
  Result<BuildId> add_vdso() const;
  // Keeps the running kernel's symbols, unless their addresses are hidden. About 60 ms, once for each kernel build.
  Result<> add_kallsyms(const BuildId& kernel_id) const;
  // Brings the copy of a perf-PID.map or jitdump up to date. One that has only grown costs only its new bytes, and
  // with Replace::never no other change is taken over.
  Result<> mirror_jit_file(int fd, std::string_view name, const BuildId& id, Replace replace) const;

  std::vector<CacheEntry> entries() const;  // By name, then id.
  Result<> remove(const BuildId& id) const;
  // The size of an entry that only series have asked for. Empty for any other.
  std::optional<uint64_t> bytes_for_series(const BuildId& id) const;

 private:
  std::string link_of(const BuildId& id) const;
  bool refresh(const BuildId& id, CachedPart part) const;
  void note_use(const BuildId& id) const;
  Result<std::string> make_entry(std::string_view name, const BuildId& id) const;
  // `fill` returns false to keep nothing. Returns false if another has put the part there, and it was to stay.
  template <typename Fill>
  Result<bool> add(std::string_view name, const BuildId& id, CachedPart part, bool replaces, Fill fill) const;

  std::string folder_;
  Tenure tenure_;
};

}  // namespace sonde::store
