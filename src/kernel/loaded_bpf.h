// The BPF programs that are loaded into the kernel. Asking about them takes CAP_SYS_ADMIN.
#pragma once
#include "kernel/kernel.h"
#include "perfdata/bpf_programs.h"

namespace sonde::kernel {

// Safe across threads. ENOENT means that there is no such program, or none any more.
class LoadedBpf {
 public:
  virtual ~LoadedBpf() = default;

  // The lowest id above `after`. Each new program gets a higher one than all before it.
  virtual SysResult<uint32_t> next_id(uint32_t after) const = 0;
  // With its compiled code and its lines, but not its types. It has no functions if the kernel hides its addresses.
  virtual SysResult<perfdata::BpfProgram> program(uint32_t id) const = 0;
  virtual SysResult<Bytes> types(uint32_t btf_id) const = 0;
};

const LoadedBpf& real_loaded_bpf();

}  // namespace sonde::kernel
