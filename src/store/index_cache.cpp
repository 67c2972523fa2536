#include "store/index_cache.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/file_identity.h"
#include "base/lazy.h"
#include "base/text.h"
#include "base/wall_time.h"
#include "image/file_bytes.h"
#include "store/index_file.h"

namespace sonde::store {
namespace {

std::string usual_index_folder() {
  const char *caches = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (caches && caches[0] == '/') return fmt::format("{}/sonde", caches);
  return home && home[0] == '/' ? fmt::format("{}/.cache/sonde", home) : "";
}

uint64_t chosen_index_bytes() {
  constexpr uint64_t usual_megabytes = 512, most_megabytes = 1 << 20;
  const char* setting = std::getenv("SONDE_INDEX_MB");
  return std::min(parse_unsigned(trim(setting ? setting : "")).value_or(usual_megabytes), most_megabytes) << 20;
}

// Under sudo, HOME can be another user's, who could not remove what root left there.
void make_folder_in_own(const std::filesystem::path& folder) {
  struct stat status{};
  if (::stat(folder.parent_path().c_str(), &status) == 0 && status.st_uid == ::geteuid()) ::mkdir(folder.c_str(), 0700);
}

UniqueFd open_private_folder(const std::string& path) {
  UniqueFd folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  const bool is_private =
      ::fstat(folder.get(), &status) == 0 && status.st_uid == ::geteuid() && !(status.st_mode & 077);
  return is_private ? std::move(folder) : UniqueFd();
}

// Another build may lay its tables out differently, or make better ones.
const std::string& own_version() {
  static const std::string version = [] {
    struct stat status{};
    return ::stat("/proc/self/exe", &status) == 0 ? file_version(status) : "";
  }();
  return version;
}

}  // namespace

class IndexCache::Folder {
 public:
  Folder(std::string path, uint64_t most_bytes) : path_(std::move(path)), most_bytes_(most_bytes) {}

  UniqueFd open_to_read(const std::string& name) const {
    UniqueFd file(::openat(open_private_folder(path_).get(), name.c_str(), O_RDONLY | plain_file));
    if (file) ::futimens(file.get(), nullptr);  // The least lately used go first.
    return file;
  }

  UniqueFd open_to_add(const std::string& name, size_t bytes) {
    if (added_bytes_.fetch_add(bytes) + bytes > share_of_one_run()) return {};
    if (!is_ready_.get([this] { return prepare(); })) return {};
    return UniqueFd(
        ::openat(open_private_folder(path_).get(), name.c_str(), O_WRONLY | O_APPEND | O_CREAT | plain_file, 0600));
  }

  void remove(const std::string& name) const { ::unlinkat(open_private_folder(path_).get(), name.c_str(), 0); }

 private:
  static constexpr int plain_file = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

  uint64_t share_of_one_run() const { return most_bytes_ / 4; }

  bool prepare() const {
    // A write past this limit would end the program.
    if (rlimit size{}; ::getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur < most_bytes_) return false;
    make_folder_in_own(path_.parent_path());
    make_folder_in_own(path_);
    const UniqueFd folder = open_private_folder(path_);
    if (folder) make_room(folder.get());
    return static_cast<bool>(folder);
  }

  void make_room(int folder) const {
    std::vector<std::tuple<uint64_t, uint64_t, std::string>> files;  // Last use, bytes and name.
    std::error_code error;
    for (std::filesystem::directory_iterator each(path_, error), end; each != end; each.increment(error)) {
      const std::string name = each->path().filename();
      struct stat status{};
      if (name.ends_with(".index") && ::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
        files.emplace_back(nanoseconds_of(status.st_mtim), align_up(status.st_size + 1, 4096), name);
    }
    std::ranges::sort(files, std::greater());
    uint64_t total = share_of_one_run();
    for (const auto& [used, bytes, name] : files) {
      total += bytes;
      if (total > most_bytes_) ::unlinkat(folder, name.c_str(), 0);
    }
  }

  const std::filesystem::path path_;
  const uint64_t most_bytes_;
  std::atomic<uint64_t> added_bytes_ = 0;
  Lazy<bool> is_ready_;
};

// A damaged file is removed, never cut, as others may have it mapped.
class IndexCache::Member : public Index {
 public:
  Member(std::shared_ptr<Folder> folder, const std::string& key)
      : folder_(std::move(folder)),
        name_(fmt::format("{:016x}.index", std::hash<std::string>()(key))),
        seed_(libdeflate_crc32(0, key.data(), key.size())),
        bytes_(image::FileBytes::map(folder_->open_to_read(name_).get(), name_)),
        file_(bytes_ ? bytes_->bytes() : ByteSpan(), seed_) {
    if (!file_.is_whole()) discard();
  }

  ByteSpan find(uint64_t number) const override {
    const ByteSpan table = is_discarded_ ? ByteSpan() : file_.find(number);
    if (table.empty() && file_.lists(number)) discard();
    return table;
  }

  void keep(uint64_t number, ByteSpan table) const override {
    if (table.empty()) return;
    const UniqueFd file = folder_->open_to_add(name_, table.size());
    if (file && !IndexFile::append(file.get(), seed_, number, table)) folder_->remove(name_);
  }

 private:
  void discard() const {
    if (!is_discarded_.exchange(true)) folder_->remove(name_);
  }

  std::shared_ptr<Folder> folder_;
  std::string name_;
  uint32_t seed_;
  Result<image::FileBytes> bytes_;
  IndexFile file_;
  mutable std::atomic<bool> is_discarded_ = false;
};

IndexCache::IndexCache() : IndexCache(usual_index_folder(), chosen_index_bytes()) {}

IndexCache::IndexCache(std::string folder, uint64_t most_bytes) {
  if (!folder.empty() && most_bytes > 0) folder_ = std::make_shared<Folder>(std::move(folder), most_bytes);
}

std::unique_ptr<const Index> IndexCache::open(const std::string& subject) const {
  if (!folder_ || subject.empty() || own_version().empty()) return nullptr;
  return std::make_unique<Member>(folder_, own_version() + ' ' + subject);
}

}  // namespace sonde::store
