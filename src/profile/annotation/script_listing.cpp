#include "profile/annotation/script_listing.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/annotation/source_lookup.h"

namespace sonde::profile {

Listing list_script_function(const resolve::Function& function, const ListingSources& sources) {
  const resolve::Function::Identity& identity = function.identity();
  const image::Image& image = *identity.dso->image();
  Listing listing{.function = &function, .is_script = true};
  const store::SourceFile* file = nullptr;
  for (uint64_t offset = 0; offset < identity.size; offset += image::PlacedFunction::bytes_per_line) {
    const std::vector<image::SourceFrame> frames = image.source_frames(identity.address + offset);
    const image::SourceFrame place = frames.empty() ? image::SourceFrame() : frames.front();
    if (offset == 0) file = find_source(place.file, *identity.dso, sources, listing.warnings);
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
