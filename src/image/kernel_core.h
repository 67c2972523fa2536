// The running kernel's memory, as /proc/kcore shows it: an ELF core file far too large to map.
#pragma once
#include <memory>
#include <vector>

#include "base/file.h"
#include "image/elf/elf_file.h"
#include "image/image.h"

namespace sonde::image {

class KernelCore {
 public:
  static Result<KernelCore> open(const std::string& path);

  Result<Code> read(RuntimeAddress start, uint64_t size) const;

 private:
  std::string path_;
  UniqueFd fd_;
  uint16_t machine_ = 0;
  std::vector<Segment> segments_;
};

}  // namespace sonde::image
