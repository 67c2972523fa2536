#include "perfdata/reading/storage.h"

namespace sonde::perfdata {
namespace {

class FileStorage : public Storage {
 public:
  FileStorage(UniqueFd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  Result<ByteSpan> read(uint64_t offset, std::span<std::byte> room) const override {
    const auto count = read_fully_at(fd_.get(), room, offset);
    if (!count) return fail_errno("cannot read " + name_, count.error());
    if (*count < room.size())
      return fail("cannot read " + name_, "it was cut short while it was being read",
                  "run again once nothing writes to it");
    return room;
  }

 private:
  UniqueFd fd_;
  std::string name_;
};

}  // namespace

std::shared_ptr<const Storage> file_storage(UniqueFd fd, std::string name) {
  return std::make_shared<FileStorage>(std::move(fd), std::move(name));
}

}  // namespace sonde::perfdata
