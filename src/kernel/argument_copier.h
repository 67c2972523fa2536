// BPF programs that copy what the arguments of system calls point to, such as paths, into the samples of a bpf-output
// event.
//
// Each copy is one sample, which follows that of the call's entry. A program cannot wait for a page, so what it cannot
// read then, it reads when the call returns, by which time the kernel has fetched the page. That sample follows the
// one of the call's exit.
#pragma once
#include <array>
#include <optional>
#include <vector>

#include "kernel/bpf/argument_copier_types.h"
#include "kernel/bpf_object.h"
#include "kernel/kernel.h"

namespace sonde::kernel {

using CallCopies = std::array<ArgumentCopy, copies_per_call>;  // Those in use come first.

struct CopierSettings {
  std::map<uint32_t, CallCopies> copies;      // By the number of the call.
  std::map<int, int> outputs;                 // For each CPU, the descriptor of its bpf-output event.
  std::optional<std::vector<int>> processes;  // Empty for all.
  bool follows_children = true;
};

// Open the raw_syscalls events first: the kernel serves a tracepoint's users in the order in which they came.
Result<std::unique_ptr<BpfObject>> start_argument_copier(Kernel& kernel, const CopierSettings& settings, Notes& notes);

}  // namespace sonde::kernel
