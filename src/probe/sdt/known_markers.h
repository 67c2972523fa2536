// The SDT markers that can be named without their file: those of the programs and libraries in the build-id cache.
#pragma once
#include <string>
#include <vector>

#include "base/build_id.h"
#include "base/result.h"

namespace sonde::probe {

struct KnownMarker {
  std::string provider;
  std::string name;
  std::string path;
  BuildId build_id;

  std::string event_name() const;  // "sdt_libc:setjmp".
  auto operator<=>(const KnownMarker&) const = default;
};

// Sorted, with one for all the places of a marker.
Result<std::vector<KnownMarker>> markers_of_file(const std::string& path);
// Sorted. A file that has been replaced since it was kept is read as it is now, since only that one can be probed.
std::vector<KnownMarker> cached_markers(const std::string& buildid_dir);

// The files among those that have a marker of this "PROVIDER:NAME" glob. `where`, if not empty, is a file's path or the
// start of its build id.
Result<std::vector<std::string>> cached_files_with_marker(const std::string& buildid_dir, const std::string& glob,
                                                          std::string_view where);

}  // namespace sonde::probe
