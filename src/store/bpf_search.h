// Finds the code and lines of a BPF function: in the recording, or else in the kernel, if it is still loaded there.
#pragma once
#include "base/lazy.h"
#include "image/bpf_image.h"
#include "perfdata/features.h"

namespace sonde::perfdata {
struct BpfProgram;
}

namespace sonde::store {

// Safe across threads.
class BpfSearch {
 public:
  explicit BpfSearch(const perfdata::Features& features);

  // With only these three facts if it is not found. The name holds a hash of the instructions, so no other will match.
  image::BpfCode find(const std::string& name, uint64_t address, uint64_t size) const;

 private:
  struct Recorded {
    uint64_t address;
    std::shared_ptr<const perfdata::BpfProgram> program;
  };
  using Index = std::multimap<std::pair<std::string, uint64_t>, Recorded>;  // By the name and size of each function.

  Index read_index() const;

  perfdata::Features features_;
  uint16_t machine_;
  Lazy<Index> index_;
};

}  // namespace sonde::store
