// The files that give a recording its names, gathered so that another machine finds the same ones.
#pragma once
#include <map>

#include "base/archives/tar_writer.h"
#include "store/file_search.h"

namespace sonde::store {

class ArchiveContents {
 public:
  ArchiveContents(const SearchOptions& options, Notes& notes);

  // Each takes the image that was opened for the recording, and adds its debug files too.
  void add_file(const RecordedFile& recorded, const image::Image& image);
  void add_kernel(const RecordedKernel& kernel, const image::Image& image);
  void add_module(const RecordedKernel& kernel, const RecordedFile& recorded, const image::Image& image);
  void add_jit_file(const RecordedJitFile& recorded, const image::Image& image);

  // Each returns how many files it wrote. The first is laid out as perfdata/archive_layout.h says. The second is laid
  // out as a build-id cache, which has no place for a file that the recording does not know by its build id.
  Result<size_t> write_as_root(TarWriter& tar) const;
  Result<size_t> write_as_cache(TarWriter& tar) const;

 private:
  struct Content {
    std::string name;       // As the recording knows it.
    FileSearch::File file;  // Or else the path.
    std::string path;
  };

  void add_debug_files(const FileSearch::File& code, const RecordedFile& recorded, const BuildId& kept_as);
  void add_listing(const RecordedKernel& kernel, const std::string& path, bool has_modules);
  static Result<> write(TarWriter& tar, const std::string& member, const Content& content);

  std::shared_ptr<const FileSearch> files_;
  std::map<std::pair<BuildId, CachedPart>, Content> by_id_;
  std::map<std::string, Content> by_member_;
};

// Adds what an archive holds by build id to the cache, and returns how many files that was.
Result<size_t> add_to_cache(const Bundle& archive, const BuildIdCache& cache, Notes& notes);

}  // namespace sonde::store
