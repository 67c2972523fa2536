#include "store/jit_search.h"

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

}  // namespace

ImageStore::Found find_perf_map(const FileSearch& files, kernel::Kernel& running, const RecordedJitFile& map) {
  const bool was_kept = !map.kept_as.empty();
  auto path = first_existing(was_kept ? files.cached(map.kept_as, CachedPart::jit)
                                      : FileSearch::Paths{files.rooted(map.path), map.path});
  if (const auto own_pid = path ? std::nullopt : innermost_pid(running, map.pid)) {
    path = first_existing({fmt::format("/proc/{}/root/tmp/perf-{}.map", map.pid, *own_pid)});
  }
  if (path) return image::open_perf_map(*path, files.notes());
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
  if (const auto path = first_existing(paths)) return image::JitDump::open(*path);
  return fail(fmt::format("no names for the generated code of process {}", dump.pid), dump.path + " is gone",
              "put that file back, or in the current folder");
}

}  // namespace sonde::store
