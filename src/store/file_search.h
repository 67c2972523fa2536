// The places where binaries and their debug files are kept, in the order in which they are tried.
#pragma once
#include "image/debug_source.h"
#include "image/image.h"
#include "store/build_id_cache.h"
#include "store/debug_files.h"
#include "store/debuginfod.h"
#include "store/image_store.h"
#include "store/index_cache.h"

namespace sonde::store {

class FileSearch : public std::enable_shared_from_this<FileSearch> {
 public:
  using File = std::shared_ptr<const image::ElfFile>;
  using Paths = std::vector<std::string>;

  FileSearch(const SearchOptions& options, Notes& notes);

  Notes& notes() const { return notes_; }
  const SearchOptions& options() const { return options_; }
  const BuildIdCache& cache() const { return cache_; }
  const IndexCache& indexes() const { return options_.indexes; }
  const Debuginfod& debuginfod() const { return debuginfod_; }

  // Where a path of the recorded machine is on this one.
  std::string rooted(std::string_view path) const;
  // True if paths lead to a copy of that machine's files.
  bool has_own_root() const { return archive_ || !symfs_.empty(); }
  bool is_archive() const { return archive_ != nullptr; }
  Paths cached(const BuildId& id, CachedPart part) const;
  Paths debug_files_by_id(const BuildId& id) const;

  // The first that has that build id and passes the test. Null if there is none.
  File first_match(const Paths& paths, const BuildId& id, bool (*test)(const image::ElfFile&)) const;

  // The binary itself, which alone says how offsets in it become addresses.
  Result<File> find_code(const RecordedFile& recorded) const;
  File find_debug_file(const image::ElfFile& code, const RecordedFile& recorded) const;
  File find_debug_file(const image::ElfFile& code, const std::string& recorded_path) const {
    return find_debug_file(code, RecordedFile{recorded_path});
  }
  File download_debug_file(const image::ElfFile& code, const RecordedFile& recorded) const;
  // `pid` is that of a process whose container may have it.
  File find_supplement(const image::ElfFile& debug_file, const image::SupplementLink& link, int32_t pid = 0) const;
  File find_split_package(const image::ElfFile& debug_file, const RecordedFile& recorded) const;
  image::SourceRoot find_source_root(const image::ElfFile& code, const RecordedFile& recorded) const;

  // An image that looks for its debug files here. `shift` is as for ElfImage.
  std::shared_ptr<const image::Image> make_image(File code, RecordedFile recorded,
                                                 std::optional<uint64_t> shift = std::nullopt) const;
  std::shared_ptr<const image::Image> make_image(File code, std::string recorded_path,
                                                 std::optional<uint64_t> shift = std::nullopt) const {
    return make_image(std::move(code), RecordedFile{std::move(recorded_path)}, shift);
  }

 private:
  std::string container_of(int32_t pid) const;
  bool has_changed_since_recording(const RecordedFile& recorded) const;
  File find_code_elsewhere(const RecordedFile& recorded, const std::string& path, File at_path) const;

  SearchOptions options_;
  std::string symfs_;
  std::shared_ptr<const Bundle> archive_;
  Notes& notes_;
  BuildIdCache cache_;
  Debuginfod debuginfod_;
};

}  // namespace sonde::store
