#include "store/jit_search.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/lines.h"
#include "image/perf_map.h"

namespace sonde::store {
namespace {

std::optional<std::string> first_existing(const FileSearch::Paths& paths) {
  const auto found = std::ranges::find_if(paths, [](const auto& path) { return ::access(path.c_str(), F_OK) == 0; });
  return found == paths.end() ? std::nullopt : std::optional(*found);
}

// The number by which a live process knows itself.
std::optional<uint64_t> innermost_pid(kernel::Kernel& running, int32_t pid) {
  const std::string status = running.read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  for (LineReader lines(status); const auto line = lines.next();) {
    if (line->starts_with("NSpid:")) return parse_unsigned(line->substr(line->find_last_of(" \t") + 1));
  }
  return std::nullopt;
}

// Anyone can write to /tmp, and could choose the names that root is shown, or link to a file that only root may read.
Result<> check_owner(const FileSearch& files, const std::string& path, const RecordedJitFile& recorded) {
  const bool is_named_copy = files.has_own_root() && path == files.rooted(recorded.path);
  if (::geteuid() != 0 || files.trusts_any_owner() || is_named_copy) return {};
  if (std::ranges::count(files.cached(recorded.kept_as, CachedPart::jit), path)) return {};
  struct stat process{}, link{}, file{};
  ::stat(fmt::format("/proc/{}", recorded.pid).c_str(), &process);
  if (::lstat(path.c_str(), &link) != 0 || ::stat(path.c_str(), &file) != 0) return {};
  if (file.st_uid == 0 ? link.st_uid == 0 : file.st_uid == process.st_uid) return {};
  return fail("will not read " + path,
              fmt::format("it belongs to user {}, and nothing shows that process {} did", link.st_uid, recorded.pid),
              "use -f to read it anyway");
}

}  // namespace

ImageStore::Found find_perf_map(const FileSearch& files, kernel::Kernel& running, const RecordedJitFile& map) {
  const bool was_kept = !map.kept_as.empty();
  auto path = first_existing(was_kept ? files.cached(map.kept_as, CachedPart::jit)
                                      : FileSearch::Paths{files.rooted(map.path), map.path});
  if (const auto own_pid = path ? std::nullopt : innermost_pid(running, map.pid)) {
    path = first_existing({fmt::format("/proc/{}/root/tmp/perf-{}.map", map.pid, *own_pid)});
  }
  if (path) {
    SONDE_TRY(check_owner(files, *path, map));
    return image::open_perf_map(*path, files.notes());
  }
  if (!was_kept) return nullptr;
  return fail(fmt::format("no names for the generated code of process {}", map.pid),
              "the copy of its map is not in " + files.cache().folder(),
              "name the recorder's cache with --buildid-dir");
}

Result<std::shared_ptr<const image::JitDump>> find_jit_dump(const FileSearch& files, const RecordedJitFile& dump) {
  FileSearch::Paths paths = files.cached(dump.kept_as, CachedPart::jit);
  // Another container's dump may well have the same path, so a copy that was kept has no substitute on the host.
  paths.push_back(fmt::format("/proc/{}/root{}", dump.pid, dump.path));
  if (dump.kept_as.empty()) paths.insert(paths.end(), {files.rooted(dump.path), std::string(base_name(dump.path))});
  if (const auto path = first_existing(paths)) {
    SONDE_TRY(check_owner(files, *path, dump));
    return image::JitDump::open(*path);
  }
  return fail(fmt::format("no names for the generated code of process {}", dump.pid), dump.path + " is gone",
              "put that file back, or in the current folder");
}

}  // namespace sonde::store
