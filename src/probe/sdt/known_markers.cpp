#include "probe/sdt/known_markers.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "probe/names.h"
#include "probe/patterns.h"
#include "probe/sdt/markers.h"
#include "store/build_id_cache.h"

namespace sonde::probe {

std::string KnownMarker::event_name() const {
  return fmt::format("sdt_{}:{}", event_name_for(provider), event_name_for(name));
}

Result<std::vector<KnownMarker>> markers_of_file(const std::string& path) {
  const auto file = SONDE_TRY(image::ElfFile::open(path));
  std::set<KnownMarker> found;
  for (const Marker& marker : read_markers(*file)) found.insert({marker.provider, marker.name, path, file->build_id()});
  return std::vector(found.begin(), found.end());
}

std::vector<KnownMarker> cached_markers(const std::string& buildid_dir) {
  std::set<std::string> paths;
  for (const store::CacheEntry& entry : store::BuildIdCache(buildid_dir).entries()) {
    if (entry.name.starts_with('/')) paths.insert(entry.name);
  }
  std::vector<KnownMarker> all;
  for (const std::string& path : paths) {
    if (auto found = markers_of_file(path)) std::ranges::move(*found, std::back_inserter(all));
  }
  std::ranges::sort(all);
  return all;
}

Result<std::vector<std::string>> cached_files_with_marker(const std::string& buildid_dir, const std::string& glob,
                                                          std::string_view where) {
  std::set<std::string> paths;
  std::vector<std::string> others;
  for (const KnownMarker& marker : cached_markers(buildid_dir)) {
    if (!where.empty() && marker.path != where && !marker.build_id.hex().starts_with(where)) continue;
    if (matches_glob(glob, marker.provider + ":" + marker.name)) paths.insert(marker.path);
    others.push_back(marker.event_name());
  }
  if (!paths.empty()) return std::vector(paths.begin(), paths.end());
  const std::string name = "sdt_" + glob;
  return fail(
      fmt::format("cannot find the marker '{}'", printable(name)), "no file in the build-id cache has it",
      did_you_mean(name, others, "name its file with 'sonde probe -x FILE', or run 'sonde buildid-cache --add FILE'"));
}

}  // namespace sonde::probe
