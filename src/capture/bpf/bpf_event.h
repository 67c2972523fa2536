// The body of the record that tells of a BPF program's loading or unloading.
#pragma once
#include <linux/bpf.h>

#include <array>
#include <cstdint>

namespace sonde::capture {

struct BpfEventBody {
  static constexpr uint16_t load = 1;
  uint16_t type = load;
  uint16_t flags = 0;
  uint32_t id = 0;
  std::array<uint8_t, BPF_TAG_SIZE> tag{};
};

}  // namespace sonde::capture
