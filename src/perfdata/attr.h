// The kernel's description of an event, perf_event_attr, and its constants. They are defined here because a
// distribution's header is older than the kernels and files that we meet.
#pragma once
#include <cstdint>

#include "base/bytes.h"

namespace sonde::perfdata {

namespace event_type {
enum : uint32_t { hardware, software, tracepoint, hw_cache, raw, breakpoint };
}

namespace software_event {
enum : uint64_t {
  cpu_clock,
  task_clock,
  page_faults,
  context_switches,
  cpu_migrations,
  minor_faults,
  major_faults,
  alignment_faults,
  emulation_faults,
  dummy,
  bpf_output,
  cgroup_switches,
};
}

// Bits of Attr::sample_type.
namespace sample_field {
enum : uint64_t {
  ip = 1 << 0,
  tid = 1 << 1,
  time = 1 << 2,
  addr = 1 << 3,
  read = 1 << 4,
  callchain = 1 << 5,
  id = 1 << 6,
  cpu = 1 << 7,
  period = 1 << 8,
  stream_id = 1 << 9,
  raw = 1 << 10,
  branch_stack = 1 << 11,
  regs_user = 1 << 12,
  stack_user = 1 << 13,
  weight = 1 << 14,
  data_src = 1 << 15,
  identifier = 1 << 16,
  transaction = 1 << 17,
  regs_intr = 1 << 18,
  phys_addr = 1 << 19,
  aux = 1 << 20,
  cgroup = 1 << 21,
  data_page_size = 1 << 22,
  code_page_size = 1 << 23,
  weight_struct = 1 << 24,
};
}

// Bits of Attr::read_format.
namespace read_field {
enum : uint64_t { time_enabled = 1 << 0, time_running = 1 << 1, id = 1 << 2, group = 1 << 3, lost = 1 << 4 };
}

// Bits of Attr::branch_sample_type.
namespace branch_kind {
enum : uint64_t {
  user = 1 << 0,
  kernel = 1 << 1,
  hv = 1 << 2,
  any = 1 << 3,
  any_call = 1 << 4,
  any_return = 1 << 5,
  ind_call = 1 << 6,
  abort_tx = 1 << 7,
  in_tx = 1 << 8,
  no_tx = 1 << 9,
  cond = 1 << 10,
  call_stack = 1 << 11,
  ind_jump = 1 << 12,
  call = 1 << 13,
  no_flags = 1 << 14,
  no_cycles = 1 << 15,
  type_save = 1 << 16,
  hw_index = 1 << 17,
  priv_save = 1 << 18,
  counters = 1 << 19,
};
}

struct Attr {
  uint32_t type = 0;
  uint32_t size = 0;
  uint64_t config = 0;
  uint64_t sample_period = 0;  // A frequency if `freq` is set.
  uint64_t sample_type = 0;
  uint64_t read_format = 0;

  uint64_t disabled : 1 = 0;
  uint64_t inherit : 1 = 0;
  uint64_t pinned : 1 = 0;
  uint64_t exclusive : 1 = 0;
  uint64_t exclude_user : 1 = 0;
  uint64_t exclude_kernel : 1 = 0;
  uint64_t exclude_hv : 1 = 0;
  uint64_t exclude_idle : 1 = 0;
  uint64_t mmap : 1 = 0;
  uint64_t comm : 1 = 0;
  uint64_t freq : 1 = 0;
  uint64_t inherit_stat : 1 = 0;
  uint64_t enable_on_exec : 1 = 0;
  uint64_t task : 1 = 0;
  uint64_t watermark : 1 = 0;
  uint64_t precise_ip : 2 = 0;
  uint64_t mmap_data : 1 = 0;
  uint64_t sample_id_all : 1 = 0;
  uint64_t exclude_host : 1 = 0;
  uint64_t exclude_guest : 1 = 0;
  uint64_t exclude_callchain_kernel : 1 = 0;
  uint64_t exclude_callchain_user : 1 = 0;
  uint64_t mmap2 : 1 = 0;
  uint64_t comm_exec : 1 = 0;
  uint64_t use_clockid : 1 = 0;
  uint64_t context_switch : 1 = 0;
  uint64_t write_backward : 1 = 0;
  uint64_t namespaces : 1 = 0;
  uint64_t ksymbol : 1 = 0;
  uint64_t bpf_event : 1 = 0;
  uint64_t aux_output : 1 = 0;
  uint64_t cgroup : 1 = 0;
  uint64_t text_poke : 1 = 0;
  uint64_t build_id : 1 = 0;
  uint64_t inherit_thread : 1 = 0;
  uint64_t remove_on_exec : 1 = 0;
  uint64_t sigtrap : 1 = 0;
  uint64_t defer_callchain : 1 = 0;
  uint64_t defer_output : 1 = 0;
  uint64_t reserved_flags : 24 = 0;

  uint32_t wakeup_events = 0;  // Bytes if `watermark` is set.
  uint32_t bp_type = 0;
  uint64_t config1 = 0;  // Also a breakpoint's address.
  uint64_t config2 = 0;  // Also a breakpoint's length.
  uint64_t branch_sample_type = 0;
  uint64_t sample_regs_user = 0;
  uint32_t sample_stack_user = 0;
  int32_t clockid = 0;
  uint64_t sample_regs_intr = 0;
  uint32_t aux_watermark = 0;
  uint16_t sample_max_stack = 0;
  uint16_t reserved = 0;
  uint32_t aux_sample_size = 0;
  uint32_t aux_action = 0;
  uint64_t sig_data = 0;
  uint64_t config3 = 0;
  uint64_t config4 = 0;

  bool samples(uint64_t fields) const { return (sample_type & fields) != 0; }
  bool is_dummy() const { return type == event_type::software && config == software_event::dummy; }
  bool operator==(const Attr&) const = default;
};
static_assert(sizeof(Attr) == 144);

constexpr uint32_t oldest_attr_size = 64;

// The size of the oldest published layout that holds every field in use, which older kernels and readers accept.
uint32_t smallest_attr_size(const Attr& attr);

// From a file, where it may be shorter or longer than ours.
Attr decode_attr(ByteSpan bytes, ByteOrder order);

}  // namespace sonde::perfdata
