// Loads the BPF program that copies whole stacks. bpf/stack_copier_types.h has its records.
#pragma once
#include <optional>

#include "kernel/bpf/stack_copier_types.h"
#include "kernel/bpf_object.h"
#include "kernel/kernel.h"

namespace sonde::kernel {

constexpr const char* stack_copier_program = "sonde_copy_stack";

// For the programs of bpf/wait_chooser.h.
struct WaitChoice {
  uint64_t threshold = 0;  // In nanoseconds. With 0, every wait is sampled as it begins.
  bool follows_all_threads = false;
};
constexpr const char* wait_start_program = "sonde_begin_wait";  // In place of the copier, on the event of switches.
constexpr const char* wait_tracepoint_programs[] = {"sonde_end_wait", "sonde_wake", "sonde_forget_waiter"};

// Fails where a BPF program that reads stacks would be refused, or be a danger.
Result<> check_can_copy_stacks(Kernel& kernel);

// From 5.19 to 6.3, reading user memory can take a lock that the interrupted code holds, which stops the machine. The
// fix went into 6.1 too. Debian gives that kernel's true number only in `version`, the text of /proc/version.
bool can_copy_stacks_safely(std::string_view release, std::string_view version);

// Its rings are still to be added.
Result<std::unique_ptr<BpfObject>> load_stack_copier(Kernel& kernel, size_t max_stack_bytes, size_t ring_count,
                                                     size_t ring_size, Notes& notes,
                                                     std::optional<WaitChoice> waits = {});

}  // namespace sonde::kernel
