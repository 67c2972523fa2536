// One function that the kernel compiled, such as a BPF program or a sub-program of one. Its addresses count from 0.
#pragma once
#include <functional>
#include <memory>

#include "image/image.h"

namespace sonde::image {

struct BpfCode {
  struct Line {
    uint64_t offset = 0;
    std::string file;
    uint32_t number = 0;
    std::string text;
  };
  struct Sibling {
    uint64_t address = 0;
    std::string name;
  };

  std::string name;
  uint64_t address = 0;  // Where it ran.
  uint64_t size = 0;
  uint16_t machine = 0;           // EM_*
  Bytes bytes;                    // This and the rest are empty if only the name is known.
  std::vector<Line> lines;        // By offset.
  std::vector<Sibling> siblings;  // The other functions of its program.
};

// `kernel` gives the image that names the helpers which the code calls, or null. It is asked only for those.
std::shared_ptr<const Image> make_bpf_image(BpfCode code, std::function<const Image*()> kernel);

}  // namespace sonde::image
