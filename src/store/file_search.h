// The places where binaries and their debug files are kept, in the order in which they are tried.
#pragma once
#include "image/debug_source.h"
#include "image/image.h"
#include "store/build_id_cache.h"
#include "store/debuginfod.h"
#include "store/image_store.h"

namespace sonde::store {

class FileSearch : public std::enable_shared_from_this<FileSearch> {
 public:
  using File = std::shared_ptr<const image::ElfFile>;
  using Paths = std::vector<std::string>;

  FileSearch(const SearchOptions& options, Notes& notes);

  Notes& notes() const { return notes_; }
  bool trusts_any_owner() const { return trusts_any_owner_; }
  const BuildIdCache& cache() const { return cache_; }
  const Debuginfod& debuginfod() const { return debuginfod_; }

  // Where a path of the recorded machine is on this one.
  std::string rooted(std::string_view path) const;
  // True if paths lead to a copy of that machine's files.
  bool has_own_root() const { return archive_ || !symfs_.empty(); }
  Paths cached(const BuildId& id, CachedPart part) const;
  Paths debug_files_by_id(const BuildId& id) const;

  // The first that has that build id and passes the test. Null if there is none.
  File first_match(const Paths& paths, const BuildId& id, bool (*test)(const image::ElfFile&)) const;

  // The binary itself, which alone says how offsets in it become addresses.
  Result<File> find_code(const RecordedFile& recorded) const;
  File find_debug_file(const image::ElfFile& code, const std::string& recorded_path) const;
  File find_supplement(const image::ElfFile& debug_file, const image::SupplementLink& link) const;

  // An image that looks for its debug files here. `shift` is as for ElfImage.
  std::shared_ptr<const image::Image> make_image(File code, std::string recorded_path,
                                                 std::optional<uint64_t> shift = std::nullopt) const;

 private:
  Paths debug_files_by_name(const std::string& recorded_path, std::string_view link) const;

  std::string symfs_;
  std::shared_ptr<const Bundle> archive_;
  bool trusts_any_owner_;
  Notes& notes_;
  BuildIdCache cache_;
  Debuginfod debuginfod_;
};

// Where a debug file is found without a build id.
std::string debug_file_path(std::string_view recorded_path);

// False for a separate debug file, whose code sections are empty.
bool holds_code(const image::ElfFile& file);

}  // namespace sonde::store
