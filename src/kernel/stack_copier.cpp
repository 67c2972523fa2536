#include "kernel/stack_copier.h"

#include "embedded/stack_copier_bpf.h"

namespace sonde::kernel {

Result<std::unique_ptr<BpfObject>> load_stack_copier(Kernel& kernel, size_t max_stack_bytes, size_t ring_count,
                                                     size_t ring_size, Notes& notes) {
  // That saves libbpf from reading the kernel's types only to be refused.
  if (!kernel.credentials().may_monitor)
    return fail_errno("cannot load a BPF program", EPERM, "run as root, or with CAP_BPF and CAP_PERFMON");
  const StackCopierConstants constants{.max_pages = static_cast<uint32_t>(max_stack_bytes / copied_page_size),
                                       .ring_count = static_cast<uint32_t>(ring_count),
                                       .ring_size = static_cast<uint32_t>(ring_size),
                                       .pid_namespace = static_cast<uint32_t>(own_pid_namespace().inode)};
  return kernel.load_bpf({.elf = embedded::stack_copier_bpf,
                          .needs = "Linux 5.15 or newer, built with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF",
                          .constants = value_bytes(constants),
                          .map_sizes = {{"sonde_rings", ring_count}}},
                         notes);
}

}  // namespace sonde::kernel
