// Frames of the template interpreter. They hang on the frame pointer, except while a method is entered or left.
#pragma once
#include "runtimes/hotspot/blob.h"
#include "runtimes/hotspot/code_runner.h"

namespace sonde::runtimes::hotspot {

class InterpretedFrames {
 public:
  // The interpreter must have been generated, as it is once a thread runs in it.
  InterpretedFrames(const ProcessMemory& memory, const Layout& layout, const Blob& blob, Methods& methods);

  // Names nothing between two methods.
  std::optional<image::FramePointers> step(const image::RuntimeFrame& frame, std::vector<RuntimeAddress>& named);

 private:
  struct Entry {
    uint64_t start = 0, end = 0;
    uint64_t linked = 0;  // From here the frame pointer is the new frame's. `end` for an intrinsic, which has none.
  };
  // From just after the frame pointer is the caller's again, to the jump there.
  struct Exit {
    uint64_t start = 0, end = 0;
    uint64_t popped = 0;  // From here the return address is in its register.
    uint8_t return_register = 0, sp_register = 0;
  };

  static std::optional<Exit> exit_after_leave(ByteSpan code, uint64_t address);
  void find_entries(const Layout& layout, ByteSpan code);
  std::optional<image::FramePointers> step_before_link(const image::RuntimeFrame& frame);
  std::optional<image::FramePointers> step_from_intrinsic(const image::RuntimeFrame& frame);
  std::optional<image::FramePointers> step_linked(const image::RuntimeFrame& frame, std::vector<RuntimeAddress>& named);
  void name_entered_method(const image::RuntimeFrame& frame, std::vector<RuntimeAddress>& named);

  const ProcessMemory& memory_;
  NearbyReader code_;
  Methods& methods_;
  uint64_t start_, end_;
  std::vector<Entry> entries_;  // Both by address.
  std::vector<Exit> exits_;
};

}  // namespace sonde::runtimes::hotspot
