// The records that describe processes, their maps and the state of the recording, rather than samples.
// Decoded text points into the record. Each decoder gives nothing for a record that is too short.
#pragma once
#include <optional>
#include <variant>

#include "base/build_id.h"
#include "perfdata/sample.h"

namespace sonde::perfdata {

// MMAP or MMAP2.
struct MmapRecord {
  CpuMode cpu_mode = CpuMode::user;
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t start = 0;
  uint64_t length = 0;
  uint64_t file_offset = 0;
  std::string_view path;
  bool is_data = false;     // Not executable.
  bool has_details = true;  // MMAP2, which has the fields below.
  BuildId build_id;         // In place of the device and inode.
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint64_t inode = 0;
  uint64_t inode_generation = 0;
  uint32_t protection = 0;
  uint32_t flags = 0;
};

struct CommRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  std::string_view name;
  bool is_exec = false;
};

// FORK or EXIT.
struct TaskRecord {
  bool is_exit = false;
  int32_t pid = 0;
  int32_t parent_pid = 0;
  int32_t tid = 0;
  int32_t parent_tid = 0;
  uint64_t time = 0;
  bool already_ran = false;  // See misc_flag::fork_exec.
};

// LOST (the ring was full) or LOST_SAMPLES (the hardware's losses, or the recorder's closing count).
struct LostRecord {
  bool samples_only = false;
  uint64_t id = 0;
  uint64_t count = 0;
};

// SWITCH, or SWITCH_CPU_WIDE, which names the other task.
struct SwitchRecord {
  bool is_out = false;
  bool is_preempted = false;
  bool is_cpu_wide = false;
  int32_t other_pid = 0;
  int32_t other_tid = 0;
};

// Kernel code that came or went, such as a BPF program.
struct KsymbolRecord {
  uint64_t address = 0;
  uint32_t length = 0;
  uint16_t kind = 0;  // 1 for BPF, 2 for a trampoline.
  bool is_removal = false;
  std::string_view name;
};

struct CgroupRecord {
  uint64_t id = 0;
  std::string_view path;
};

struct NamespacesRecord {
  struct Link {
    uint64_t device;
    uint64_t inode;
  };
  static constexpr size_t cgroup_index = 6;  // After net, uts, ipc, pid, user and mnt.
  int32_t pid = 0;
  int32_t tid = 0;
  Packed<Link> links;
};

struct ReadRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  Counters counters;
};

struct DeferredChainRecord {
  uint64_t cookie = 0;
  Packed<uint64_t> callchain;
};

using SideBand = std::variant<MmapRecord, CommRecord, TaskRecord, LostRecord, SwitchRecord, KsymbolRecord, CgroupRecord,
                              NamespacesRecord, ReadRecord, DeferredChainRecord>;

// Nothing for another type of record, too.
std::optional<SideBand> decode_side_band(Record record, const SampleLayout& layout);

// Appends a whole record, with the layout's trailer.
void encode_side_band(const SideBand& record, const Origin& origin, const SampleLayout& layout, Bytes& out);

// Appends a record of any type around a body, which is padded to eight bytes.
void encode_record(RecordType type, uint16_t misc, ByteSpan body, Bytes& out);

}  // namespace sonde::perfdata
