// Makes records of the allocations and releases that the shim or the probes report.
#pragma once
#include "capture/stacks/deep_stacks.h"
#include "perfdata/heap_sample.h"

namespace sonde::capture {

// Those that a function keeps for its caller, with the stack pointer and the instruction pointer.
#ifdef __aarch64__
constexpr uint64_t heap_registers = uint64_t{0x3fff} << 19;
#else
constexpr uint64_t heap_registers = 0xf001c2;
#endif

struct SampledAllocation {
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t time = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t period = 0;
  uint64_t caller = 0;  // Where the allocator's function returns to.
  perfdata::Registers registers;
  ByteSpan stack;
  image::ScriptStack script;
};

class HeapEncoder {
 public:
  // Without `deep_stacks`, stacks end where a record does.
  HeapEncoder(const perfdata::EventTable& events, DeepStacks* deep_stacks);

  void add(SampledAllocation allocation);
  void add_release(const perfdata::HeapRelease& release) { releases_.push_back(release); }
  void move_to(Bytes& out);

  size_t held_bytes() const { return samples_.size(); }
  uint64_t allocations() const { return allocations_; }

 private:
  void keep_pages(const SampledAllocation& allocation, uint64_t sp, image::DeepStack& deep);

  const perfdata::EventTable& events_;
  uint32_t event_;
  DeepStacks* deep_stacks_;
  Bytes samples_;
  std::vector<perfdata::HeapRelease> releases_;
  uint64_t allocations_ = 0;
  // Most of a deep stack is as it was at the thread's last sample. By thread: the number of the first page, and the
  // pages.
  absl::flat_hash_map<int32_t, std::pair<uint64_t, image::StackPages>> last_pages_;
};

}  // namespace sonde::capture
