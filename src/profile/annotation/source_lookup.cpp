#include "profile/annotation/source_lookup.h"

#include <sys/stat.h>

#include <fmt/format.h>

#include "base/wall_time.h"

namespace sonde::profile {
namespace {

const store::SourceFile* find_script(std::string_view path, const resolve::Dso& script, const ListingSources& sources,
                                     std::vector<Error>& warnings) {
  // Such as "<string>" and "node:fs", which name no file.
  if (path.starts_with('<') || path.starts_with("node:")) return nullptr;
  const resolve::Dso* runtime = sources.machine.program_that_ran(script);
  const image::Image* image = runtime ? runtime->image() : nullptr;
  // Without a build id, so that no server is asked for it.
  const auto found = sources.files->find(path, "", {}, image ? image->source_root() : image::SourceRoot());
  if (!found) {
    warnings.push_back(found.error());
    return nullptr;
  }
  const uint64_t recorded = sources.machine.dsos().recorded_until();
  if (struct stat status{};
      recorded != 0 && ::stat((*found)->path().c_str(), &status) == 0 && nanoseconds_of(status.st_mtim) > recorded) {
    warnings.push_back({fmt::format("the source file {} is newer than the recording", (*found)->path()),
                        "its lines may not be those that ran", "record again, or restore the source that ran"});
  }
  return *found;
}

}  // namespace

const store::SourceFile* find_source(std::string_view path, const resolve::Dso& dso, const ListingSources& sources,
                                     std::vector<Error>& warnings) {
  if (!sources.files || path.empty() || !dso.image()) return nullptr;
  if (dso.kind() == resolve::Dso::Kind::script) return find_script(path, dso, sources, warnings);
  const auto found = sources.files->find(path, *dso.image());
  if (!found) {
    warnings.push_back(found.error());
  } else if ((*found)->is_newer_than_binary()) {
    warnings.push_back(store::explain_newer_source(**found, dso.path()));
  }
  return found.value_or(nullptr);
}

}  // namespace sonde::profile
