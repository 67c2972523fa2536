// One record of a recording or a ring buffer, viewed in place.
#pragma once
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "base/prefetch.h"

namespace sonde::perfdata {

enum class RecordType : uint32_t {
  // Written by the kernel.
  mmap = 1,
  lost,
  comm,
  exit,
  throttle,
  unthrottle,
  fork,
  read,
  sample,
  mmap2,
  aux,
  itrace_start,
  lost_samples,
  context_switch,
  switch_cpu_wide,
  namespaces,
  ksymbol,
  bpf_event,
  cgroup,
  text_poke,
  aux_output_hw_id,
  callchain_deferred,
  // Written by the recorder. These have no time.
  attr = 64,
  event_type,
  tracing_data,
  build_id,
  finished_round,
  id_index,
  auxtrace_info,
  auxtrace,
  auxtrace_error,
  thread_map,
  cpu_map,
  stat_config,
  stat,
  stat_round,
  event_update,
  time_conv,
  feature,
  compressed,
  finished_init,
  compressed2,
  bpf_metadata,
  schedstat_cpu,
  schedstat_domain,
};

constexpr bool is_from_kernel(RecordType type) { return type < RecordType::attr; }

// As perf spells it, such as "MMAP2". Empty for a type that we do not know.
std::string_view record_type_name(RecordType type);

enum class CpuMode : uint8_t { unknown, kernel, user, hypervisor, guest_kernel, guest_user };

// Bits of RecordHeader::misc, above the CPU mode. Most are shared between record types.
namespace misc_flag {
enum : uint16_t {
  cpu_mode_mask = 7,
  mmap_data = 1 << 13,
  comm_exec = 1 << 13,
  fork_exec = 1 << 13,  // The fork describes a process that was already there, so its maps are not its parent's.
  switch_out = 1 << 13,
  exact_ip = 1 << 14,
  switch_out_preempt = 1 << 14,
  mmap_build_id = 1 << 14,
  build_id_size = 1 << 15,
};
}

struct RecordHeader {
  RecordType type;
  uint16_t misc;
  uint16_t size;  // With this header.
};
constexpr size_t max_record_size = UINT16_MAX;

// In this machine's byte order. Whoever makes the view has checked that `size` bytes are there, and at least a header.
class Record {
 public:
  explicit Record(const std::byte* start) : start_(start) {}

  RecordType type() const { return load<RecordType>(start_); }
  uint16_t misc() const { return load<uint16_t>(start_ + offsetof(RecordHeader, misc)); }
  uint16_t size() const { return load<uint16_t>(start_ + offsetof(RecordHeader, size)); }
  CpuMode cpu_mode() const { return static_cast<CpuMode>(misc() & misc_flag::cpu_mode_mask); }
  ByteSpan bytes() const { return {start_, size()}; }
  ByteSpan body() const { return bytes().subspan(sizeof(RecordHeader)); }

 private:
  const std::byte* start_;
};

// Each record's place follows from the one before, which the processor cannot foresee. Large records mostly have one
// size, so this then fetches the first fields of the one after next, and the last of the one before that.
inline void prefetch_later_records(const std::byte* record, size_t size) {
  constexpr size_t least_distance = 3072, line = 64;
  const std::byte* ahead = record + size + std::max(size, least_distance);
  prefetch(ahead);
  prefetch(ahead + line);
  if (size < least_distance) [[likely]]
    return;
  for (const std::byte* more : {ahead - line, ahead + 2 * line, ahead + 3 * line, ahead + 4 * line}) prefetch(more);
}

// Of the record at the start of `bytes`, or 0 unless all of it is there. Hot loops use this, since g++ passes an
// optional through memory.
inline size_t first_record_size(ByteSpan bytes) {
  if (bytes.size() < sizeof(RecordHeader)) return 0;
  const size_t size = Record(bytes.data()).size();
  if (size < sizeof(RecordHeader) || size > bytes.size()) return 0;
  prefetch_later_records(bytes.data(), size);
  return size;
}

inline std::optional<Record> first_record(ByteSpan bytes) {
  return first_record_size(bytes) ? std::optional(Record(bytes.data())) : std::nullopt;
}

// Stops before anything that is not a whole record.
template <typename Visit>
void for_each_record(ByteSpan records, Visit&& visit) {
  while (const size_t size = first_record_size(records)) {
    visit(Record(records.data()));
    records = records.subspan(size);
  }
}

}  // namespace sonde::perfdata
