// Loads the BPF program that copies whole stacks. bpf/stack_copier_types.h has its records.
#pragma once
#include "kernel/bpf/stack_copier_types.h"
#include "kernel/bpf_object.h"
#include "kernel/kernel.h"

namespace sonde::kernel {

constexpr const char* stack_copier_program = "sonde_copy_stack";

// Its rings are still to be added.
Result<std::unique_ptr<BpfObject>> load_stack_copier(Kernel& kernel, size_t max_stack_bytes, size_t ring_count,
                                                     size_t ring_size, Notes& notes);

}  // namespace sonde::kernel
