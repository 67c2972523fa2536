#include "perfdata/reading/storage.h"

#include <sys/mman.h>

#include <cerrno>
#include <map>
#include <mutex>

namespace sonde::perfdata {
namespace {

class MappedFile : public Storage {
 public:
  MappedFile(UniqueFd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  Result<ByteSpan> view(uint64_t offset, size_t, Hold& hold) const override {
    const uint64_t start = offset / stride * stride;
    Hold held = SONDE_TRY(map(start));
    hold.swap(held);
    return ByteSpan(static_cast<const std::byte*>(hold.get()), length).subspan(offset - start);
  }

 private:
  // Large enough for the kernel to map huge pages of the page cache. Pieces overlap, so a view lies within one.
  static constexpr uint64_t stride = 2 << 20;
  static constexpr size_t length = stride + longest_view;

  Result<Hold> map(uint64_t start) const {
    const std::lock_guard lock(mutex_);
    if (Hold held = pieces_[start].lock()) return held;
    void* address = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, fd_.get(), start);
    if (address == MAP_FAILED) {
      return fail_errno("cannot map " + name_, errno, "give it on standard input instead: cat FILE | sonde ... -i -");
    }
    Hold held(address, [](void* mapped) { ::munmap(mapped, length); });
    pieces_[start] = held;
    return held;
  }

  UniqueFd fd_;
  std::string name_;
  mutable std::mutex mutex_;
  mutable std::map<uint64_t, std::weak_ptr<const void>> pieces_;
};

}  // namespace

std::shared_ptr<const Storage> map_file(UniqueFd fd, std::string name) {
  return std::make_shared<MappedFile>(std::move(fd), std::move(name));
}

}  // namespace sonde::perfdata
