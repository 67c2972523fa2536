#include "image/file_bytes.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/file.h"
#include "base/file_identity.h"
#include "base/wall_time.h"

namespace sonde::image {

Result<FileBytes> FileBytes::map(int fd, const std::string& path) {
  struct stat status{};
  if (::fstat(fd, &status) != 0) return fail_errno("cannot read " + path, errno);
  FileBytes file(Bytes{});
  file.modified_ = nanoseconds_of(status.st_mtim);
  file.version_ = file_version(status);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return file;
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (start == MAP_FAILED) return fail_errno("cannot read " + path, errno);
  file.mapping_ = {static_cast<std::byte*>(start), Unmap{size}};
  return file;
}

Result<FileBytes> FileBytes::map(const std::string& path) {
  const UniqueFd fd = SONDE_TRY(open_regular_file(path));
  return map(fd.get(), path);
}

void FileBytes::release_pages() const {
  if (mapping_) ::madvise(mapping_.get(), mapping_.get_deleter().size, MADV_DONTNEED);
}

void FileBytes::Unmap::operator()(std::byte* start) const { ::munmap(start, size); }

}  // namespace sonde::image
