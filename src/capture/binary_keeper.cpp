#include "capture/binary_keeper.h"

#include <elf.h>
#include <sys/stat.h>

#include <fmt/format.h>

#include "image/elf_file.h"

namespace sonde::capture {
namespace {

constexpr int ancestors_tried = 4;

bool has_elf_magic(int fd) {
  std::array<std::byte, SELFMAG> magic{};
  return read_fully_at(fd, magic, 0) && as_text(magic) == ELFMAG;
}

// Not by device too: overlayfs and btrfs give stat another one than they give a mapping.
bool has_inode(int fd, uint64_t inode) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && status.st_ino == inode;
}

}  // namespace

const BinaryKeeper::Binary* BinaryKeeper::keep(const perfdata::MmapRecord& mmap) {
  const bool is_file = mmap.path.starts_with('/') && !mmap.path.starts_with("//");
  if (mmap.cpu_mode != perfdata::CpuMode::user || mmap.is_data || !is_file) return nullptr;
  const std::lock_guard lock(mutex_);
  Binary* binary = find_or_open(mmap);
  if (binary) binary->last_mapped = std::chrono::steady_clock::now();
  return binary;
}

int BinaryKeeper::kept_descriptor(const perfdata::MmapRecord& mmap) {
  const Binary* binary = keep(mmap);
  return binary ? binary->fd.get() : -1;
}

BinaryKeeper::Binary* BinaryKeeper::find_or_open(const perfdata::MmapRecord& mmap) {
  if (const auto found = by_build_id_.find(mmap.build_id); found != by_build_id_.end()) return &found->second;

  // An inode may have been written to since it was last seen, so the build id is read anew.
  std::optional<Binary> binary = open_binary(mmap);
  if (binary && !binary->build_id.empty()) {
    const BuildId id = binary->build_id;
    return &by_build_id_.try_emplace(id, *std::move(binary)).first->second;
  }
  const FileKey key{mmap.device_major, mmap.device_minor, mmap.inode, mmap.inode_generation, mmap.path};
  if (binary) without_build_id_.try_emplace(key, *std::move(binary));
  const auto found = without_build_id_.find(key);
  return found == without_build_id_.end() ? nullptr : &found->second;
}

Result<> BinaryKeeper::copy_to(const store::BuildIdCache& cache, std::span<const perfdata::BuildIdEntry> files) const {
  const std::lock_guard lock(mutex_);
  for (const perfdata::BuildIdEntry& file : files) {
    const auto found = by_build_id_.find(file.build_id);
    // A file that was overwritten in place is no longer the build that ran.
    if (found == by_build_id_.end() || image::read_build_id(found->second.fd.get()) != file.build_id) continue;
    SONDE_TRY(cache.add_file(found->second.fd.get(), file.path, file.build_id));
  }
  return {};
}

void BinaryKeeper::note_task(const perfdata::TaskRecord& task) {
  const std::lock_guard lock(mutex_);
  if (!task.is_exit && task.pid != task.parent_pid) parents_[task.pid] = task.parent_pid;
}

void BinaryKeeper::forget(int32_t pid) {
  const std::lock_guard lock(mutex_);
  parents_.erase(pid);
}

size_t BinaryKeeper::size() const {
  const std::lock_guard lock(mutex_);
  return by_build_id_.size() + without_build_id_.size();
}

void BinaryKeeper::keep_only(ByteSpan records, const perfdata::SampleLayout& layout) {
  const auto oldest = std::chrono::steady_clock::now() - std::chrono::seconds(2);
  perfdata::for_each_record(records, [&](perfdata::Record record) {
    const auto decoded = perfdata::decode_side_band(record, layout);
    if (const auto* mmap = decoded ? std::get_if<perfdata::MmapRecord>(&*decoded) : nullptr) keep(*mmap);
  });
  const std::lock_guard lock(mutex_);
  const auto is_unused = [oldest](const auto& entry) { return entry.second.last_mapped < oldest; };
  std::erase_if(by_build_id_, is_unused);
  std::erase_if(without_build_id_, is_unused);
}

std::vector<std::string> BinaryKeeper::places_of(const perfdata::MmapRecord& mmap) const {
  // map_files needs privilege. Without it, exe still reaches a main program that was deleted.
  std::vector<std::string> places = {
      fmt::format("/proc/{}/map_files/{:x}-{:x}", mmap.pid, mmap.start, mmap.start + mmap.length),
      fmt::format("/proc/{}/root{}", mmap.pid, mmap.path), fmt::format("/proc/{}/exe", mmap.pid),
      std::string(mmap.path)};
  auto parent = parents_.find(mmap.pid);
  for (int i = 0; i < ancestors_tried && parent != parents_.end(); ++i, parent = parents_.find(parent->second)) {
    places.push_back(fmt::format("/proc/{}/root{}", parent->second, mmap.path));
  }
  return places;
}

std::optional<BinaryKeeper::Binary> BinaryKeeper::open_binary(const perfdata::MmapRecord& mmap) const {
  const bool is_known_by_inode = mmap.build_id.empty() && mmap.has_details;
  // The oldest kind of record has nothing to check a file by.
  for (const std::string& place : mmap.has_details ? places_of(mmap) : std::vector{std::string(mmap.path)}) {
    Result<UniqueFd> fd = open_regular_file(place);
    if (!fd || (is_known_by_inode && !has_inode(fd->get(), mmap.inode)) || !has_elf_magic(fd->get())) continue;
    const BuildId id = image::read_build_id(fd->get());
    if (mmap.build_id.empty() || id == mmap.build_id) return Binary{*std::move(fd), id};
  }
  return std::nullopt;
}

}  // namespace sonde::capture
