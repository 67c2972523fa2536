// Loads the BPF program that copies whole stacks. bpf/stack_copier_types.h has its records.
#pragma once
#include "kernel/bpf/stack_copier_types.h"
#include "kernel/bpf_object.h"
#include "kernel/kernel.h"

namespace sonde::kernel {

constexpr const char* stack_copier_program = "sonde_copy_stack";

// From 5.19 to 6.3, reading user memory can take a lock that the interrupted code holds, which stops the machine. The
// fix went into 6.1 too. Debian gives that kernel's true number only in `version`, the text of /proc/version.
bool can_copy_stacks_safely(std::string_view release, std::string_view version);

// Its rings are still to be added.
Result<std::unique_ptr<BpfObject>> load_stack_copier(Kernel& kernel, size_t max_stack_bytes, size_t ring_count,
                                                     size_t ring_size, Notes& notes);

}  // namespace sonde::kernel
