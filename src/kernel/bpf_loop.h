// A BPF program that only counts, for the self-test to profile. It is attached to nothing.
#pragma once
#include "kernel/kernel.h"

namespace sonde::kernel {

SysResult<UniqueFd> load_bpf_loop(const std::string& name);
// On this thread, for about a millisecond.
SysResult<> run_bpf_loop(const UniqueFd& program);

}  // namespace sonde::kernel
