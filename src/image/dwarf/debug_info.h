// Lines and inlined calls from one file's DWARF. A unit is indexed when an address first falls in it, by whichever
// thread asks, and different units in parallel. After that a look-up takes no lock and never enters libdw.
#pragma once
#include "image/debug_source.h"
#include "image/image.h"

namespace sonde::image {

class DebugInfo {
 public:
  DebugInfo(const std::shared_ptr<const ElfFile>& file, const DebugSource& source);  // `source` must outlive it.
  ~DebugInfo();

  std::vector<SourceFrame> frames_at(LinkAddress address) const;  // As Image::source_frames.

 private:
  class Units;
  std::unique_ptr<Units> units_;
};

}  // namespace sonde::image
