// The interpreters whose frames the BPF program copies. Safe across threads.
#pragma once
#include "kernel/bpf_object.h"
#include "kernel/kernel.h"
#include "runtimes/process_table.h"

namespace sonde::capture {

class WalkedPrograms {
 public:
  WalkedPrograms(kernel::Kernel& kernel, runtimes::ProcessTable& table) : kernel_(kernel), table_(table) {}

  // Its forks need no call of their own.
  void add(kernel::BpfObject& copier, int32_t pid, runtimes::FollowedProcess& process);
  // `program` is the number that BPF has sent with the frames.
  image::ScriptStack name_frames(uint64_t program, int32_t pid, uint64_t time, const runtimes::CopiedFrames& copied);

 private:
  kernel::Kernel& kernel_;
  runtimes::ProcessTable& table_;
  std::mutex mutex_;
  uint64_t last_number_ = 0;
  absl::flat_hash_map<uint64_t, std::weak_ptr<const runtimes::LoadedRuntime>> by_number_;
};

}  // namespace sonde::capture
