#include "capture/binaries/binary_keeper.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <ranges>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/file_identity.h"
#include "base/wall_time.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/fingerprint.h"
#include "image/vdso.h"
#include "store/containers.h"

namespace sonde::capture {
namespace {

constexpr size_t ancestors_tried = 4;

bool has_elf_magic(int fd) {
  std::array<std::byte, SELFMAG> magic{};
  return read_fully_at(fd, magic, 0) && as_text(magic) == ELFMAG;
}

std::string_view name_of_mapped(const perfdata::MmapRecord& mmap) {
  return image::mapped_file_name(mmap.path, mmap.start);
}

bool maps_user_code_file(const perfdata::MmapRecord& mmap) {
  const bool is_file =
      mmap.path.starts_with('/') ? !mmap.path.starts_with("//") : name_of_mapped(mmap) == image::vdso32_name;
  return mmap.cpu_mode == perfdata::CpuMode::user && !mmap.is_data && is_file;
}

// It is in no file, and not in our own memory.
std::optional<KeptBinary> copy_vdso32(const perfdata::MmapRecord& mmap) {
  constexpr size_t max_size = 1 << 20;
  Bytes bytes(std::min<uint64_t>(mmap.length, max_size));
  const iovec into{bytes.data(), bytes.size()}, from{reinterpret_cast<void*>(mmap.start), bytes.size()};
  if (::process_vm_readv(mmap.pid, &into, 1, &from, 1, 0) != std::ssize(bytes)) return std::nullopt;
  UniqueFd fd(::memfd_create("vdso32", MFD_CLOEXEC));
  if (!write_fully(fd.get(), bytes)) return std::nullopt;
  const auto file = image::ElfFile::from_descriptor(fd.get(), {});
  if (!file || (*file)->is_64_bit() || (*file)->build_id().empty()) return std::nullopt;
  return KeptBinary{std::string(image::vdso32_name), std::move(fd), (*file)->build_id(), image::fingerprint_of(**file)};
}

std::string path_of_descriptor(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

void add_container_files(const std::string& root, const store::DebugFile& code, KeptBinary& binary) {
  binary.is_foreign = !is_same_file(path_of_descriptor(binary.fd.get()), binary.path);
  if (!image::has_dwarf(*code)) binary.debug_file = store::find_debug_file_in(root, *code, binary.path);
  const image::ElfFile& debug = binary.debug_file ? *binary.debug_file : *code;
  if (const auto link = image::supplement_link(debug); link && !link->id.empty()) {
    binary.supplement = store::find_supplement_in(root, debug.path(), *link);
    binary.supplement_id = link->id;
  }
  // What this machine has too stays when the container goes.
  for (store::DebugFile* file : {&binary.debug_file, &binary.supplement}) {
    if (*file && is_same_file((*file)->path(), (*file)->path().substr(root.size()))) file->reset();
  }
}

}  // namespace

Result<> KeptBinary::copy_to(const store::BuildIdCache& cache) const {
  SONDE_TRY(cache.add_program(fd.get(), path, build_id, fingerprint, store::Replace::never));
  for (const auto& [file, id] : {std::pair(debug_file, fingerprint), std::pair(supplement, supplement_id)}) {
    if (!file) continue;
    SONDE_TRY(cache.add_bytes(file->bytes(), path, id, store::CachedPart::debug));
    file->release_pages();
  }
  return {};
}

std::vector<BuildId> KeptBinary::ids_in_cache() const { return {build_id, fingerprint, supplement_id}; }

BinaryKeeper::FileKey BinaryKeeper::key_of(const perfdata::MmapRecord& mmap) {
  return {std::string(name_of_mapped(mmap)), mmap.build_id, mmap.build_id.empty() ? mmap.inode : 0};
}

// Not the device too: overlayfs and btrfs give stat another one than they give a mapping. All zero if there is no file.
BinaryKeeper::Stamp BinaryKeeper::stamp_of(const std::string& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return {status.st_ino, status.st_size, nanoseconds_of(status.st_mtim)};
}

BinaryKeeper::Binary BinaryKeeper::keep(const perfdata::MmapRecord& mmap) {
  if (!maps_user_code_file(mmap)) return nullptr;
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Build> build = find_or_open(mmap);
  if (!build) return nullptr;
  build->last_mapped = std::chrono::steady_clock::now();

  // The record may be given the build id that it lacks, and is then asked about by that.
  FileKey keys[] = {key_of(mmap), {build->binary->path, build->binary->build_id, 0}};
  for (FileKey& key : std::span(keys).first(mmap.build_id == build->binary->build_id ? 1 : 2)) {
    Namesakes& namesakes = files_[std::move(key)];
    const auto newest_first = namesakes.builds | std::views::reverse;
    if (std::ranges::find(newest_first, build) == newest_first.end()) namesakes.builds.push_back(build);
    if (namesakes.builds.size() > 1) namesakes.by_process[mmap.pid] = build;
  }
  return build->binary;
}

BinaryKeeper::Binary BinaryKeeper::kept(const perfdata::MmapRecord& mmap) {
  if (!maps_user_code_file(mmap)) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(key_of(mmap));
  if (found == files_.end()) return nullptr;
  const Namesakes& namesakes = found->second;
  Build* build = namesakes.builds.front().get();
  for (const int32_t pid : namesakes.by_process.empty() ? std::vector<int32_t>() : lineage_of(mmap.pid)) {
    const auto own = namesakes.by_process.find(pid);
    if (own == namesakes.by_process.end()) continue;
    build = own->second.get();
    break;
  }
  build->last_mapped = std::chrono::steady_clock::now();
  return build->binary;
}

int BinaryKeeper::kept_descriptor(const perfdata::MmapRecord& mmap) {
  const Binary binary = kept(mmap);
  return binary ? binary->fd.get() : -1;
}

// Most mappings are of a system's libraries, whose build ids can be trusted, which saves a look at the file.
bool BinaryKeeper::is_unchanged(const perfdata::MmapRecord& mmap, const Build& build) {
  if (!mmap.build_id.empty() && (mmap.path.starts_with("/usr/lib") || mmap.path.starts_with("/lib"))) return true;
  if (build.binary->path == image::vdso32_name) return true;
  Stamp stamp = stamp_of(fmt::format("/proc/{}/root{}", mmap.pid, mmap.path));
  if (stamp == Stamp() && !build.binary->is_foreign) stamp = stamp_of(build.binary->path);
  return stamp == build.stamp;
}

std::shared_ptr<BinaryKeeper::Build> BinaryKeeper::find_or_open(const perfdata::MmapRecord& mmap) {
  const auto builds_of = [this](const FileKey& key) {
    const auto found = files_.find(key);
    return found == files_.end() ? std::span<std::shared_ptr<Build>>() : std::span(found->second.builds);
  };
  const auto known = builds_of(key_of(mmap));
  if (!known.empty() && is_unchanged(mmap, *known.back())) return known.back();
  std::shared_ptr<Build> opened = open_build(mmap);
  if (!opened) return known.empty() ? nullptr : known.back();
  const BuildId& id = opened->binary->build_id;
  for (const std::shared_ptr<Build>& build : id.empty() ? known : builds_of({opened->binary->path, id, 0})) {
    const bool brings_debug_file = opened->binary->debug_file && !build->binary->debug_file;
    if (build->binary->fingerprint != opened->binary->fingerprint || brings_debug_file) continue;
    build->stamp = opened->stamp;
    return build;
  }
  ++size_;
  return opened;
}

std::vector<BinaryKeeper::Binary> BinaryKeeper::find(std::span<const perfdata::BuildIdEntry> files) const {
  const std::lock_guard lock(mutex_);
  std::vector<Binary> binaries;
  for (const perfdata::BuildIdEntry& file : files) {
    const auto end = files_.upper_bound({file.path, file.build_id, UINT64_MAX});
    for (auto found = files_.lower_bound({file.path, file.build_id, 0}); found != end; ++found) {
      for (const std::shared_ptr<Build>& build : found->second.builds) binaries.push_back(build->binary);
    }
  }
  return binaries;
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
  return size_;
}

void BinaryKeeper::keep_only(ByteSpan records, const perfdata::SampleLayout& layout) {
  const auto oldest = std::chrono::steady_clock::now() - std::chrono::seconds(2);
  absl::flat_hash_set<int32_t> living;
  perfdata::for_each_record(records, [&](perfdata::Record record) {
    const auto decoded = perfdata::decode_side_band(record, layout);
    const auto* mmap = decoded ? std::get_if<perfdata::MmapRecord>(&*decoded) : nullptr;
    if (mmap && kept(*mmap)) living.insert(mmap->pid);
  });
  const std::lock_guard lock(mutex_);
  absl::flat_hash_set<const Build*> held;
  for (auto& [key, namesakes] : files_) {
    std::erase_if(namesakes.builds, [&](const auto& build) { return build->last_mapped < oldest; });
    std::erase_if(namesakes.by_process, [&](const auto& entry) {
      return entry.second->last_mapped < oldest || !(living.contains(entry.first) || parents_.contains(entry.first));
    });
    for (const std::shared_ptr<Build>& build : namesakes.builds) held.insert(build.get());
  }
  std::erase_if(files_, [](const auto& entry) { return entry.second.builds.empty(); });
  size_ = held.size();
}

std::vector<int32_t> BinaryKeeper::lineage_of(int32_t pid) const {
  std::vector<int32_t> lineage{pid};
  for (auto parent = parents_.find(pid); parent != parents_.end() && lineage.size() <= ancestors_tried;
       parent = parents_.find(parent->second)) {
    lineage.push_back(parent->second);
  }
  return lineage;
}

std::shared_ptr<BinaryKeeper::Build> BinaryKeeper::open_build(const perfdata::MmapRecord& mmap) const {
  if (name_of_mapped(mmap) == image::vdso32_name) {
    std::optional<KeptBinary> vdso = copy_vdso32(mmap);
    return vdso ? std::make_shared<Build>(Build{std::make_shared<const KeptBinary>(*std::move(vdso))}) : nullptr;
  }
  const std::string path(mmap.path);
  std::vector<std::pair<int32_t, std::string>> places;  // Each with the process that leads there.
  // The oldest kind of record has nothing to check a file by.
  if (mmap.has_details) {
    // map_files needs privilege. Without it, exe still reaches a main program that was deleted.
    places = {{mmap.pid, fmt::format("/proc/{}/map_files/{:x}-{:x}", mmap.pid, mmap.start, mmap.start + mmap.length)}};
    for (const int32_t pid : lineage_of(mmap.pid)) {
      places.emplace_back(pid, fmt::format("/proc/{}/root{}", pid, path));
      if (pid == mmap.pid) places.emplace_back(pid, fmt::format("/proc/{}/exe", pid));
    }
  }
  places.emplace_back(0, path);

  for (const auto& [pid, place] : places) {
    Result<UniqueFd> fd = open_regular_file(place);
    if (!fd) continue;
    const Stamp stamp = stamp_of(path_of_descriptor(fd->get()));
    const bool is_known_by_inode = mmap.build_id.empty() && mmap.has_details;
    if ((is_known_by_inode && std::get<0>(stamp) != mmap.inode) || !has_elf_magic(fd->get())) continue;
    const auto file = image::ElfFile::from_descriptor(fd->get(), path);
    if (!file || (!mmap.build_id.empty() && (*file)->build_id() != mmap.build_id)) continue;
    KeptBinary binary{path, *std::move(fd), (*file)->build_id(), image::fingerprint_of(**file)};
    if (const std::string root = store::container_root(pid); !root.empty()) add_container_files(root, *file, binary);
    return std::make_shared<Build>(Build{std::make_shared<const KeptBinary>(std::move(binary)), stamp});
  }
  return nullptr;
}

}  // namespace sonde::capture
