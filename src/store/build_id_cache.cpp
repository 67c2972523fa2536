#include "store/build_id_cache.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/lines.h"
#include "image/elf_file.h"
#include "image/vdso.h"

namespace sonde::store {
namespace {

namespace fs = std::filesystem;

constexpr const char* cache_remedy = "choose another folder with --buildid-dir, or record with -N to keep no copies";

const char* file_name_of(CachedPart part) {
  constexpr std::array names = {"elf", "debug", "vdso", "kallsyms", "jit"};
  return names[static_cast<size_t>(part)];
}

std::string default_cache_folder() {
  if (const char* setting = std::getenv("PERF_BUILDID_DIR"); setting && *setting) return setting;
  const char* home = std::getenv("HOME");
  return home && *home ? std::string(home) + "/.debug" : ".debug";
}

// A hard link would be cheaper, but `cp new old` would then overwrite the very build that we meant to keep.
tl::expected<void, int> copy_whole_file(int from, int to) {
  for (off_t offset = 0;;) {
    const ssize_t copied = ::sendfile(to, from, &offset, size_t{1} << 30);
    if (copied == 0) return {};
    if (copied < 0 && errno != EINTR) return tl::unexpected(errno);
  }
}

// The folder that a link leads to, relative to the cache. Empty if it leads out of it.
fs::path entry_folder_of(const fs::path& link) {
  std::error_code error;
  const fs::path target = (".build-id/xx" / fs::read_symlink(link, error)).lexically_normal();
  const bool inside = !error && target.is_relative() && *target.begin() != ".." && *target.begin() != ".build-id";
  const std::string id = link.parent_path().filename().string() + link.filename().string();
  return inside && target.filename() == id ? target : fs::path();
}

// Some kernels start their list with a few true zeros, so one line cannot tell.
bool shows_addresses(std::string_view kallsyms) {
  for (LineReader lines(kallsyms); auto line = lines.next();) {
    if (parse_hex(take_word(*line)).value_or(0) != 0) return true;
  }
  return false;
}

uint64_t bytes_in_folder(const fs::path& folder) {
  uint64_t total = 0;
  std::error_code error;
  for (const auto& file : fs::directory_iterator(folder, error)) {
    if (const uint64_t size = file.file_size(error); !error) total += size;
  }
  return total;
}

}  // namespace

std::string kept_jit_name(int32_t pid, bool is_dump) {
  return is_dump ? fmt::format("[jit]/jit-{}.dump", pid) : fmt::format("[jit]/perf-{}.map", pid);
}

BuildIdCache::BuildIdCache(std::string folder) : folder_(folder.empty() ? default_cache_folder() : std::move(folder)) {}

std::string BuildIdCache::link_of(const BuildId& id) const {
  const std::string hex = id.hex();
  return fmt::format("{}/.build-id/{:.2}/{}", folder_, hex, hex.substr(std::min<size_t>(2, hex.size())));
}

std::string BuildIdCache::path_of(const BuildId& id, CachedPart part) const {
  return link_of(id) + "/" + file_name_of(part);
}

bool BuildIdCache::contains(const BuildId& id) const { return bytes_in_folder(link_of(id)) > 0; }

// True if the part is there. Its folder's time then says that it is still in use, which pruning goes by.
bool BuildIdCache::refresh(const BuildId& id, CachedPart part) const {
  const auto kept = open_regular_file(path_of(id, part));
  // perf keeps hard links, whose content changes when the original is overwritten.
  if (!kept || (part == CachedPart::elf && image::read_build_id(kept->get()) != id)) return false;
  ::utimensat(AT_FDCWD, link_of(id).c_str(), nullptr, 0);
  return true;
}

template <typename Fill>
Result<> BuildIdCache::add(std::string_view name, const BuildId& id, CachedPart part, Fill fill) const {
  const std::string what = fmt::format("cannot keep {} in {}", name, folder_);
  if (id.empty()) return fail(what, "it has no build id", "link it with -Wl,--build-id");
  const fs::path link = link_of(id);
  std::error_code error;
  fs::path entry = entry_folder_of(link);
  const bool linked = !entry.empty();
  // Rooting the name first keeps any ".." in it from leading out of the cache.
  if (!linked) entry = (fs::path("/") / name).lexically_normal().relative_path() / id.hex();
  fs::create_directories(folder_ / entry, error);
  if (!error) fs::create_directories(link.parent_path(), error);
  if (error) return fail_errno(what, error.value(), cache_remedy);

  const std::string path = folder_ / entry / file_name_of(part);
  std::string draft = path + ".XXXXXX";
  const UniqueFd fd(::mkostemp(draft.data(), O_CLOEXEC));
  if (!fd) return fail_errno(what, errno, cache_remedy);
  const tl::expected<void, int> filled = fill(fd.get());
  if (!filled || ::rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = filled ? errno : filled.error();
    ::unlink(draft.c_str());
    return fail_errno(what, cause, cache_remedy);
  }
  if (linked) return {};
  fs::remove(link, error);
  fs::create_symlink("../.." / entry, link, error);
  if (error && error != std::errc::file_exists) return fail_errno(what, error.value(), cache_remedy);
  return {};
}

Result<> BuildIdCache::add_file(int fd, std::string_view name, const BuildId& id, CachedPart part,
                                Replace replace) const {
  struct stat given{};
  struct stat kept{};
  const bool kept_is_smaller =
      ::fstat(fd, &given) == 0 && ::stat(path_of(id, part).c_str(), &kept) == 0 && kept.st_size < given.st_size;
  if (replace != Replace::always && !kept_is_smaller && refresh(id, part)) return {};
  return add(name, id, part, [fd](int to) { return copy_whole_file(fd, to); });
}

Result<> BuildIdCache::add_bytes(ByteSpan bytes, std::string_view name, const BuildId& id, CachedPart part) const {
  if (refresh(id, part)) return {};
  return add(name, id, part, [bytes](int to) { return write_fully(to, bytes); });
}

Result<BuildId> BuildIdCache::add_vdso() const {
  const auto vdso = SONDE_TRY(image::open_own_vdso());
  SONDE_TRY(add_bytes(vdso->bytes(), image::vdso_name, vdso->build_id(), CachedPart::vdso));
  return vdso->build_id();
}

Result<> BuildIdCache::add_kallsyms(const BuildId& kernel_id) const {
  if (refresh(kernel_id, CachedPart::kallsyms)) return {};
  // The first page tells whether addresses are hidden, at a thousandth of the cost of the whole.
  const UniqueFd fd = SONDE_TRY(open_regular_file("/proc/kallsyms"));
  std::array<std::byte, 4096> page{};
  if (!read_fully(fd.get(), page) || !shows_addresses(as_text(page))) return {};
  const std::string text = SONDE_TRY(read_file("/proc/kallsyms"));
  return add_bytes(as_bytes(text), kallsyms_name, kernel_id, CachedPart::kallsyms);
}

Result<KeptJitFile> BuildIdCache::add_jit_file(int fd, int32_t pid, bool is_dump) const {
  std::array<std::byte, BuildId::max_size> random{};
  if (::getentropy(random.data(), random.size()) != 0) return fail_errno("cannot make an id for a copy", errno);
  KeptJitFile kept{kept_jit_name(pid, is_dump), BuildId(random)};
  SONDE_TRY(add_file(fd, kept.name, kept.build_id, CachedPart::jit));
  return kept;
}

std::vector<CacheEntry> BuildIdCache::entries() const {
  std::vector<CacheEntry> entries;
  std::error_code error;
  for (const auto& link :
       fs::recursive_directory_iterator(folder_ + "/.build-id", fs::directory_options::skip_permission_denied, error)) {
    const fs::path entry = entry_folder_of(link);
    const auto id = BuildId::from_hex(entry.filename().string());
    const auto used = fs::last_write_time(link, error);
    if (!id || error) continue;
    const std::string name = entry.parent_path();
    entries.push_back(
        {*id, name.starts_with('[') ? name : "/" + name, bytes_in_folder(link), std::chrono::file_clock::to_sys(used)});
  }
  std::ranges::sort(entries, {}, [](const CacheEntry& entry) { return std::tie(entry.name, entry.build_id); });
  return entries;
}

Result<> BuildIdCache::remove(const BuildId& id) const {
  const std::string what = fmt::format("cannot remove {} from {}", id.hex(), folder_);
  const fs::path link = link_of(id);
  const fs::path entry = entry_folder_of(link);
  if (entry.empty()) return fail(what, "it is not there", "`sonde buildid-cache --list` shows what is");
  std::error_code error;
  fs::remove_all(folder_ / entry, error);
  if (!error) fs::remove(link, error);
  if (error) return fail_errno(what, error.value());
  ::rmdir(link.parent_path().c_str());
  fs::path parent = entry.parent_path();
  while (!parent.empty() && ::rmdir((folder_ / parent).c_str()) == 0) parent = parent.parent_path();
  return {};
}

}  // namespace sonde::store
