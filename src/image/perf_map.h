// A perf-PID.map file, in which a runtime names its generated code: "START SIZE name", in hexadecimal.
#pragma once
#include <memory>

#include "base/notes.h"
#include "image/image.h"

namespace sonde::image {

// Its offsets are addresses at run time. The file has no times, so where lines overlap the later one holds.
Result<std::shared_ptr<const Image>> open_perf_map(const std::string& path, Notes& notes);

}  // namespace sonde::image
