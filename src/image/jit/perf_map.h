// A perf-PID.map file, in which a runtime names its generated code: "START SIZE name", in hexadecimal.
#pragma once
#include <memory>

#include "base/notes.h"
#include "image/image.h"

namespace sonde::image {

// Its offsets are addresses at run time. The file has no times, so where lines overlap the later one holds.
Result<std::shared_ptr<const Image>> open_perf_map(const std::string& path, Notes& notes);
// The same, from some of its lines.
std::shared_ptr<const Image> make_perf_map(std::string path, std::string text, Notes& notes);

}  // namespace sonde::image
