// Copies an interpreter's frames from a thread that stands still, as the BPF program does at a sample.
#pragma once
#include "runtimes/runtime.h"

namespace sonde::runtimes {

struct StoppedThread {
  uint64_t thread_pointer = 0;
  std::span<const uint64_t> registers;  // As in the kernel's pt_regs. Empty if they are not known.
};

CopiedFrames copy_frames(const FrameWalk& walk, const ProcessMemory& memory, const StoppedThread& thread);

}  // namespace sonde::runtimes
