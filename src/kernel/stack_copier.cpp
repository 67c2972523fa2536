#include "kernel/stack_copier.h"

#include "base/text.h"
#include "embedded/stack_copier_bpf.h"

namespace sonde::kernel {

bool can_copy_stacks_safely(std::string_view release, std::string_view version) {
  constexpr std::string_view debians_number = "Debian 6.1.";
  const auto take_number = [](std::string_view& text) {
    const size_t length = std::min(text.find_first_not_of("0123456789"), text.size());
    const uint64_t number = parse_unsigned(text.substr(0, length)).value_or(0);
    text.remove_prefix(std::min(length + 1, text.size()));
    return number;
  };
  using Series = std::array<uint64_t, 2>;
  const Series series{take_number(release), take_number(release)};
  if (series != Series{6, 1}) return series >= Series{6, 4} || (series >= Series{5, 15} && series < Series{5, 19});
  if (const size_t at = version.find(debians_number); at != version.npos)
    release = version.substr(at + debians_number.size());
  return take_number(release) >= 39;
}

Result<> check_can_copy_stacks(Kernel& kernel) {
  // That saves libbpf from reading the kernel's types only to be refused.
  if (!kernel.credentials().may_monitor)
    return fail_errno("cannot load a BPF program", EPERM, "run as root, or with CAP_BPF and CAP_PERFMON");
  if (!can_copy_stacks_safely(kernel.release(), kernel.read_file("/proc/version").value_or(""))) {
    return fail("cannot load a BPF program", "this kernel is too old, or could lock up when one reads a stack",
                "this needs Linux 5.15 to 5.18, a 6.1 from 6.1.39 on, or 6.4 or newer");
  }
  return {};
}

Result<std::unique_ptr<BpfObject>> load_stack_copier(Kernel& kernel, size_t max_stack_bytes, size_t ring_count,
                                                     size_t ring_size, Notes& notes, std::optional<WaitChoice> waits) {
  constexpr uint32_t max_waiters = 1 << 16, max_busy_waiters = 256;
  SONDE_TRY(check_can_copy_stacks(kernel));
  const StackCopierConstants constants{.max_pages = static_cast<uint32_t>(max_stack_bytes / copied_page_size),
                                       .ring_count = static_cast<uint32_t>(ring_count),
                                       .ring_size = static_cast<uint32_t>(ring_size),
                                       .pid_namespace = static_cast<uint32_t>(own_pid_namespace().inode),
                                       .wait_threshold = waits ? waits->threshold : 0,
                                       .follows_all_threads = waits && waits->follows_all_threads};
  BpfRequest request{.elf = embedded::stack_copier_bpf,
                     .needs = "Linux 5.15 or newer, built with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF",
                     .constants = value_bytes(constants),
                     .map_sizes = {{"sonde_rings", ring_count},
                                   {"sonde_waiters", waits ? max_waiters : 1},
                                   {"sonde_set_aside", waits ? max_busy_waiters : 1}}};
  if (!waits) {
    request.unused_programs.assign(std::begin(wait_tracepoint_programs), std::end(wait_tracepoint_programs));
    request.unused_programs.emplace_back(wait_start_program);
  }
  return kernel.load_bpf(request, notes);
}

}  // namespace sonde::kernel
