// Makes the notes that go before mappings in one file. See perfdata/mapping_notes.h.
#pragma once
#include "capture/binaries/binary_keeper.h"
#include "capture/jit/jit_keeper.h"

namespace sonde::capture {

class MappingAnnotator {
 public:
  MappingAnnotator(BinaryKeeper& binaries, const JitKeeper& runtimes, const perfdata::SampleLayout& layout)
      : binaries_(binaries), runtimes_(runtimes), layout_(layout) {}

  // Appends what the file does not say yet.
  void operator()(const perfdata::MmapRecord& mmap, uint64_t time, Bytes& out);

 private:
  BinaryKeeper& binaries_;
  const JitKeeper& runtimes_;
  const perfdata::SampleLayout& layout_;
  std::map<std::tuple<std::string, BuildId, uint64_t>, std::pair<BuildId, bool>> noted_files_;
  std::set<std::pair<BuildId, bool>> noted_runtimes_;
};

}  // namespace sonde::capture
