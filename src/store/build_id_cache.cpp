#include "store/build_id_cache.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include <fmt/format.h>

#include "base/draft_file.h"
#include "base/file.h"
#include "base/lines.h"
#include "image/elf/elf_file.h"
#include "image/elf/fingerprint.h"
#include "image/vdso.h"

namespace sonde::store {
namespace {

namespace fs = std::filesystem;

constexpr const char* cache_remedy = "choose another directory with --buildid-dir, or record with -N to keep no copies";

constexpr const char* series_mark = "series";

using Filled = tl::expected<bool, int>;

const char* file_name_of(CachedPart part) {
  constexpr std::array names = {"elf", "debug", "vdso", "kallsyms", "jit", "code"};
  return names[static_cast<size_t>(part)];
}

std::string default_cache_folder() {
  if (const char* setting = std::getenv("PERF_BUILDID_DIR"); setting && *setting) return setting;
  const char* home = std::getenv("HOME");
  return home && *home ? std::string(home) + "/.debug" : ".debug";
}

// A hard link would be cheaper, but `cp new old` would then overwrite the very build that we meant to keep.
Filled copy_file_from(off_t offset, int from, int to) {
  while (true) {
    const ssize_t copied = ::sendfile(to, from, &offset, size_t{1} << 30);
    if (copied == 0) return true;
    if (copied < 0 && errno != EINTR) return tl::unexpected(errno);
  }
}

off_t size_of_open_file(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 ? status.st_size : 0;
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

bool continues_file(int whole, int start) {
  const off_t size = size_of_open_file(start);
  std::array<std::byte, 4096> ours{}, theirs{};
  const size_t piece = std::min<uint64_t>(size, ours.size());
  return std::ranges::all_of(std::array<uint64_t, 2>{0, size - piece}, [&](uint64_t offset) {
    return read_fully_at(whole, std::span(ours).first(piece), offset) == piece &&
           read_fully_at(start, std::span(theirs).first(piece), offset) == piece && ours == theirs;
  });
}

BuildIdCache::BuildIdCache(std::string folder, Tenure tenure)
    : folder_(folder.empty() ? default_cache_folder() : std::move(folder)), tenure_(tenure) {}

std::string BuildIdCache::link_of(const BuildId& id) const {
  const std::string hex = id.hex();
  return fmt::format("{}/.build-id/{:.2}/{}", folder_, hex, hex.substr(std::min<size_t>(2, hex.size())));
}

std::string BuildIdCache::path_of(const BuildId& id, CachedPart part) const {
  return link_of(id) + "/" + file_name_of(part);
}

bool BuildIdCache::contains(const BuildId& id) const { return bytes_in_folder(link_of(id)) > 0; }

// The folder's time says that the entry is still in use, which pruning goes by.
void BuildIdCache::note_use(const BuildId& id) const {
  if (tenure_ == Tenure::lasting) ::unlink(fmt::format("{}/{}", link_of(id), series_mark).c_str());
  ::utimensat(AT_FDCWD, link_of(id).c_str(), nullptr, 0);
}

// True if the part is there.
bool BuildIdCache::refresh(const BuildId& id, CachedPart part) const {
  if (::access(path_of(id, part).c_str(), R_OK) != 0) return false;
  note_use(id);
  return true;
}

// Returns the entry's folder. Of two who make one at once, the first to link it wins.
Result<std::string> BuildIdCache::make_entry(std::string_view name, const BuildId& id) const {
  const fs::path link = link_of(id);
  std::error_code error;
  fs::path entry = entry_folder_of(link);
  if (entry.empty()) {
    // Rooting the name first keeps any ".." in it from leading out of the cache.
    entry = (fs::path("/") / name).lexically_normal().relative_path() / id.hex();
    fs::create_directories(link.parent_path(), error);
    if (fs::is_symlink(link, error) && entry_folder_of(link).empty()) fs::remove(link, error);
    fs::create_symlink("../.." / entry, link, error);
    if (error == std::errc::file_exists) entry = entry_folder_of(link);
    if (error && (error != std::errc::file_exists || entry.empty())) return fail_errno({}, error.value());
  }
  const bool is_new = fs::create_directories(folder_ / entry, error);
  if (error) return fail_errno({}, error.value());
  if (is_new && tenure_ == Tenure::series) {
    const UniqueFd mark(::open((folder_ / entry / series_mark).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR));
  }
  note_use(id);
  return folder_ / entry;
}

template <typename Fill>
Result<bool> BuildIdCache::add(std::string_view name, const BuildId& id, CachedPart part, bool replaces,
                               Fill fill) const {
  const std::string what = fmt::format("cannot keep {} in {}", name, folder_);
  if (id.empty()) return fail(what, "it has no build id", "link it with -Wl,--build-id");
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) return fail_errno(what, error.value(), cache_remedy);
  // The entry is made last, so that being killed in the middle of a long copy leaves nothing.
  const mode_t mode = part == CachedPart::elf ? S_IRWXU : S_IRUSR | S_IWUSR;  // Scripts run what perf has kept.
  auto draft = DraftFile::create(fmt::format("{}/{}", folder_, file_name_of(part)), mode);
  const Filled filled = draft ? fill(draft->fd()) : tl::unexpected(draft.error());
  if (!filled) return fail_errno(what, filled.error(), cache_remedy);
  if (!*filled) return true;

  const Result<std::string> entry = make_entry(name, id);
  if (!entry) return fail(what, entry.error().why, cache_remedy);
  const std::string path = fmt::format("{}/{}", *entry, file_name_of(part));
  const auto named = replaces ? draft->replace(path) : draft->name_if_free(path);
  if (!named && named.error() != EEXIST) return fail_errno(what, named.error(), cache_remedy);
  return named.has_value();
}

Result<> BuildIdCache::add_file(int fd, std::string_view name, const BuildId& id, CachedPart part,
                                Replace replace) const {
  if (part == CachedPart::elf && !id.empty()) {
    const auto file = SONDE_TRY(image::ElfFile::from_descriptor(fd, std::string(name)));
    if (file->build_id() == id) return add_program(fd, name, id, image::fingerprint_of(*file), replace);
  }
  struct stat kept{};
  const bool kept_is_smaller = ::stat(path_of(id, part).c_str(), &kept) == 0 && kept.st_size < size_of_open_file(fd);
  const bool replaces = replace == Replace::always || (replace == Replace::if_smaller && kept_is_smaller);
  if (!replaces && refresh(id, part)) return {};
  SONDE_TRY(add(name, id, part, true, [fd](int to) { return copy_file_from(0, fd, to); }));
  return {};
}

Result<> BuildIdCache::add_program(int fd, std::string_view name, const BuildId& id, const BuildId& fingerprint,
                                   Replace replace) const {
  const auto copy = [&](int to) -> Filled {
    if (Filled copied = copy_file_from(0, fd, to); !copied) return copied;
    const auto made = image::ElfFile::from_descriptor(to, {});
    return made && image::is_same_content(image::fingerprint_of(**made), fingerprint);
  };
  // A second look is for when the place was taken: by another recorder just now, or by a damaged copy.
  for (int look = 0; look < 2 && !id.empty(); ++look) {
    const auto kept = image::ElfFile::open(path_of(id, CachedPart::elf));
    // perf keeps hard links, whose content changes when the original is overwritten.
    const bool is_sound = kept && (*kept)->build_id() == id;
    bool replaces = replace == Replace::always || (!is_sound && look > 0);
    if (is_sound && !replaces) {
      const BuildId there = image::fingerprint_of(**kept);
      const bool gives_way = replace == Replace::if_smaller && image::is_same_code(there, fingerprint);
      if (!gives_way && !image::is_same_content(there, fingerprint)) break;
      replaces = gives_way && std::cmp_less((*kept)->bytes().size(), size_of_open_file(fd));
      if (!replaces) {
        note_use(id);
        return {};
      }
    }
    if (SONDE_TRY(add(name, id, CachedPart::elf, replaces, copy))) return {};
  }
  if (!refresh(fingerprint, CachedPart::elf)) SONDE_TRY(add(name, fingerprint, CachedPart::elf, true, copy));
  return {};
}

Result<> BuildIdCache::add_bytes(ByteSpan bytes, std::string_view name, const BuildId& id, CachedPart part,
                                 Replace replace) const {
  if (refresh(id, part) && replace == Replace::never) return {};
  SONDE_TRY(add(name, id, part, true, [bytes](int to) -> Filled {
    if (const auto written = write_fully(to, bytes); !written) return tl::unexpected(written.error());
    return true;
  }));
  return {};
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

// Both kinds of file can be read wherever they end, so a copy may grow in place.
Result<> BuildIdCache::mirror_jit_file(int fd, std::string_view name, const BuildId& id, Replace replace) const {
  const UniqueFd copy(::open(path_of(id, CachedPart::jit).c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (copy && continues_file(fd, copy.get())) {
    const Filled grown = copy_file_from(::lseek(copy.get(), 0, SEEK_END), fd, copy.get());
    if (!grown) return fail_errno(fmt::format("cannot keep {} in {}", name, folder_), grown.error(), cache_remedy);
    note_use(id);
    return {};
  }
  return copy && replace == Replace::never ? Result<>() : add_file(fd, name, id, CachedPart::jit, Replace::always);
}

std::optional<uint64_t> BuildIdCache::bytes_for_series(const BuildId& id) const {
  if (::access(fmt::format("{}/{}", link_of(id), series_mark).c_str(), F_OK) != 0) return std::nullopt;
  return bytes_in_folder(link_of(id));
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
