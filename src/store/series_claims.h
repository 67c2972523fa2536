// Keeps a build-id cache from growing for ever under a recorder that writes one file after another. Each file of a
// series has a claim in the cache, which lists the entries that it needs. An entry that only series have asked for
// goes with its last claim.
//
//   .series/NAME     the file's inode and time of birth, and its folder; a NUL; then an id on each line
//
// A file is known by its inode, as it gets another name when it is complete.
#pragma once
#include <deque>
#include <set>

#include "base/file.h"
#include "store/build_id_cache.h"

namespace sonde::store {

// Hold one while claiming and adding, so that no other recorder removes an entry in between.
UniqueFd share_cache(const BuildIdCache& cache);

class SeriesClaims {
 public:
  // A file that is no longer in its folder may have been moved, so the latest of those keep their claims: for so long,
  // and for so many bytes that no other file needs.
  static constexpr std::chrono::days longest_absence{30};
  static constexpr uint64_t bytes_for_absent_files = uint64_t{1} << 30;

  // What tells an open file from any other that was ever in its folder.
  static std::string identify(int fd, const std::string& path);

  explicit SeriesClaims(BuildIdCache cache, uint64_t bytes_for_absent = bytes_for_absent_files)
      : cache_(std::move(cache)), bytes_for_absent_(bytes_for_absent) {}

  void begin_file(std::string identity);
  Result<> claim(const BuildId& id);  // For the latest file.
  // The recorder is done with its oldest file, and has either deleted it or found it gone.
  void end_oldest_file(bool was_deleted);
  // Removes the claims that have lapsed, whoever made them, and their entries. Does nothing while the cache is shared.
  void prune();
  bool has_new_files() const { return has_new_files_; }  // Or fewer, since it last pruned.

 private:
  std::string folder() const { return cache_.folder() + "/.series"; }

  BuildIdCache cache_;
  uint64_t bytes_for_absent_;
  std::deque<std::string> names_;  // Of our claims, oldest first.
  std::set<std::string> deleted_;  // Those whose files we deleted.
  bool has_new_files_ = false;
  std::string identity_;
  UniqueFd claim_;
  std::set<BuildId> claimed_;
};

}  // namespace sonde::store
