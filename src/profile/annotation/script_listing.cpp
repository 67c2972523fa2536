#include "profile/annotation/script_listing.h"

#include <sys/stat.h>

#include <fmt/format.h>

#include "base/text.h"
#include "base/wall_time.h"

namespace sonde::profile {
namespace {

const store::SourceFile* find_script(std::string_view path, const resolve::Dso& script, const ListingSources& sources,
                                     std::vector<Error>& warnings) {
  // Such as "<string>" and "node:fs", which name no file.
  if (!sources.files || path.empty() || path.starts_with('<') || path.starts_with("node:")) return nullptr;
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

Listing list_script_function(const resolve::Function& function, const ListingSources& sources) {
  const resolve::Function::Identity& identity = function.identity();
  const image::Image& image = *identity.dso->image();
  Listing listing{.function = &function, .is_script = true};
  const store::SourceFile* file = nullptr;
  for (uint64_t offset = 0; offset < identity.size; offset += image::PlacedFunction::bytes_per_line) {
    const std::vector<image::SourceFrame> frames = image.source_frames(identity.address + offset);
    const image::SourceFrame place = frames.empty() ? image::SourceFrame() : frames.front();
    if (offset == 0) file = find_script(place.file, *identity.dso, sources, listing.warnings);
    const std::string text = place.line == 0 ? "(no line is known)"
                             : file && place.line <= file->line_count()
                                 ? without_tabs(file->line(place.line))
                                 : fmt::format("{}:{}", printable(base_name(place.file)), place.line);
    listing.lines.push_back(
        {.text = text, .file = place.file, .line_number = place.line, .offset = offset, .short_text = text});
  }
  return listing;
}

}  // namespace sonde::profile
