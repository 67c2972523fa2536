// A ring of the samples that a BPF program takes itself, for a RecordSource to empty.
#pragma once
#include <thread>

#include "kernel/bpf/stack_sample_types.h"
#include "kernel/bpf_object.h"
#include "perfdata/sample.h"

namespace sonde::capture {

class SampleRing {
 public:
  // The fields of `taken` that its kind lacks are 0.
  using Take = std::function<void(const StackSample& taken, ByteSpan stack)>;

  // `hurry` is called, on a thread of this object's, when the ring is filling.
  static Result<std::unique_ptr<SampleRing>> add_to(kernel::BpfObject& object, const std::string& map,
                                                    size_t largest_stack, std::function<void()> hurry);
  SampleRing() = default;
  SampleRing(const SampleRing&) = delete;
  SampleRing& operator=(const SampleRing&) = delete;
  ~SampleRing();

  void drain(const Take& take);

 private:
  std::unique_ptr<kernel::BpfRing> ring_;
  UniqueFd stop_;
  std::jthread watcher_;
};

// Those of `by_number` that the mask names, in `values`.
perfdata::Registers pick_registers(std::span<const __u64> by_number, uint64_t mask, bool is_32_bit,
                                   std::vector<uint64_t>& values);

}  // namespace sonde::capture
