// Finds and reads the source files that debug info names. Each is read once. Safe across threads.
#pragma once
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "image/image.h"
#include "store/debuginfod.h"

namespace sonde::store {

struct SourceOptions {
  std::string prefix;         // --prefix: put before each absolute path,
  unsigned prefix_strip = 0;  // --prefix-strip: once this many folders have been taken off its front.
  std::string folder;         // A source tree, in which ever shorter tails of the path are tried.
  std::string symfs;
  bool only_code = false;  // Refuse a file that does not look like source code, such as a key.
};

class SourceFile {
 public:
  SourceFile(std::string path, std::string text, bool is_newer_than_binary);

  const std::string& path() const { return path_; }  // Where it was found.
  bool is_newer_than_binary() const { return is_newer_than_binary_; }
  size_t line_count() const { return starts_.size() - 1; }
  // Counted from 1, without its line end or a byte order mark. Empty beyond the file. Not yet printable.
  std::string_view line(size_t number) const;

 private:
  std::string path_;
  std::string text_;
  std::vector<size_t> starts_;
  bool is_newer_than_binary_;
};

class SourceFiles {
 public:
  SourceFiles(SourceOptions options, Notes& notes) : options_(std::move(options)), debuginfod_(notes) {}

  // `path` is from the debug info of the binary. The file lives as long as this object.
  Result<const SourceFile*> find(std::string_view path, const std::string& binary_path, const BuildId& id,
                                 const image::SourceRoot& root = {}) const;
  Result<const SourceFile*> find(std::string_view path, const image::Image& binary) const {
    return find(path, binary.path(), binary.build_id(), binary.source_root());
  }

 private:
  using Found = Result<std::unique_ptr<const SourceFile>>;

  std::vector<std::string> places_of(std::string_view path, const std::string& binary_path,
                                     const image::SourceRoot& root) const;
  Found read(std::string_view path, const std::string& binary_path, const BuildId& id,
             const image::SourceRoot& root) const;

  SourceOptions options_;
  Debuginfod debuginfod_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<std::string, std::string, std::string, bool>, Found> known_;
};

// The warning for a file that is newer than its binary.
Error explain_newer_source(const SourceFile& file, std::string_view binary_path);

}  // namespace sonde::store
