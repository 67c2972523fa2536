// The whole of a file, mapped or held in memory. No descriptor stays open, as a profile can name thousands of files.
#pragma once
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/result.h"

namespace sonde::image {

class FileBytes {
 public:
  explicit FileBytes(Bytes held) : held_(std::move(held)) {}
  static Result<FileBytes> map(int fd, const std::string& path);
  static Result<FileBytes> map(const std::string& path);

  ByteSpan bytes() const { return mapping_ ? ByteSpan(mapping_.get(), mapping_.get_deleter().size) : ByteSpan(held_); }

  uint64_t modified() const { return modified_; }          // See base/wall_time.h. 0 for bytes in memory.
  const std::string& version() const { return version_; }  // See base/file_identity.h. Empty for those.

  // Takes the mapped pages out of the resident set. They come back when they are next read.
  void release_pages() const;

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };

  Bytes held_;
  uint64_t modified_ = 0;
  std::string version_;
  std::unique_ptr<std::byte, Unmap> mapping_;
};

}  // namespace sonde::image
