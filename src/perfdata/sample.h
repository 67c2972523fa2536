// The fields of a SAMPLE record. Those of variable size stay in the record, so a Sample lives no longer than it.
#pragma once
#include <optional>

#include "perfdata/attr.h"
#include "perfdata/record.h"

namespace sonde::perfdata {

// Items inside a record, where they need not be aligned.
template <typename T>
class Packed {
 public:
  Packed() = default;
  explicit Packed(ByteSpan bytes) : bytes_(bytes) {}
  explicit Packed(const std::vector<T>& items) : bytes_(std::as_bytes(std::span(items))) {}

  size_t size() const { return bytes_.size() / sizeof(T); }
  bool empty() const { return bytes_.empty(); }
  T operator[](size_t index) const { return load<T>(bytes_.data() + index * sizeof(T)); }
  ByteSpan bytes() const { return bytes_; }

 private:
  ByteSpan bytes_;
};

// Entries of a call chain that say whose addresses follow. The first address after one is that of an interrupted
// instruction, and the rest are return addresses. Our recorder repeats the user marker where a signal interrupted.
namespace chain_marker {
enum : uint64_t {
  hypervisor = -32ULL,
  kernel = -128ULL,
  user = -512ULL,
  user_deferred = -640ULL,  // A cookie follows; the user frames come in a CALLCHAIN_DEFERRED record.
  guest = -2048ULL,
  guest_kernel = -2176ULL,
  guest_user = -2560ULL,
  lowest = -4095ULL,
};
}

// Ends a user stack that our recorder could not finish. To other readers it is an address without a name.
constexpr uint64_t truncated_stack_address = 0xffffffffffff0000;

struct Branch {
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t mispredicted : 1 = 0;
  uint64_t predicted : 1 = 0;
  uint64_t in_transaction : 1 = 0;
  uint64_t aborted : 1 = 0;
  uint64_t cycles : 16 = 0;
  uint64_t type : 4 = 0;
  uint64_t speculation : 2 = 0;
  uint64_t new_type : 4 = 0;
  uint64_t privilege : 3 = 0;
  uint64_t reserved : 31 = 0;
};

struct Registers {
  enum Abi : uint64_t { none, bits32, bits64 };
  uint64_t abi = none;
  uint64_t mask = 0;        // By the architecture's perf register numbers.
  Packed<uint64_t> values;  // One for each bit of the mask.

  std::optional<uint64_t> get(unsigned number) const {
    if (number >= 64 || !(mask >> number & 1)) return std::nullopt;
    return values[std::popcount(mask & ((1ULL << number) - 1))];
  }
};

struct Counter {
  uint64_t value = 0;
  uint64_t id = 0;
  uint64_t lost = 0;
};

// Counter values in the layout of read(2), which samples and READ records share.
class Counters {
 public:
  Counters() = default;
  // Views the start of `bytes`. Empty if they are too few.
  static std::optional<Counters> decode(ByteSpan bytes, uint64_t read_format);

  size_t size() const { return count_; }
  Counter operator[](size_t index) const;
  uint64_t time_enabled() const;
  uint64_t time_running() const;
  size_t value_offset(size_t index) const;  // Within bytes().
  ByteSpan bytes() const { return words_.bytes(); }

 private:
  Packed<uint64_t> words_;
  uint64_t format_ = 0;
  size_t count_ = 0;
};

constexpr uint32_t no_cpu = UINT32_MAX;
constexpr int32_t no_task = -1;

// Where and when a record was made: what samples share with the trailer of the kernel's other records.
struct Origin {
  int32_t pid = no_task;
  int32_t tid = no_task;
  uint64_t time = 0;
  uint64_t id = 0;
  uint64_t stream_id = 0;
  uint32_t cpu = no_cpu;
};

struct Sample : Origin {
  uint16_t misc = 0;
  uint64_t ip = 0;
  uint64_t addr = 0;
  uint64_t period = 0;  // From the attr, if the record has none.
  Counters counters;
  Packed<uint64_t> callchain;
  ByteSpan raw;
  uint64_t branch_hw_index = 0;
  Packed<Branch> branches;  // The newest first.
  Packed<uint64_t> branch_counters;
  Registers user_registers;
  ByteSpan user_stack;  // From the stack pointer up: the part that the kernel could copy.
  uint64_t weight = 0;
  uint16_t weight2 = 0;  // Instruction latency.
  uint16_t weight3 = 0;  // Retire latency, or pipeline stage cycles.
  uint64_t data_src = 0;
  uint64_t transaction = 0;
  Registers interrupt_registers;
  uint64_t phys_addr = 0;
  uint64_t cgroup = 0;
  uint64_t data_page_size = 0;
  uint64_t code_page_size = 0;
  ByteSpan aux;

  CpuMode cpu_mode() const { return static_cast<CpuMode>(misc & misc_flag::cpu_mode_mask); }
};

// How one event's records are laid out, worked out once.
class SampleLayout {
 public:
  explicit SampleLayout(const Attr& attr);

  const Attr& attr() const { return attr_; }

  // False if the record is too short for its fields. Fields that the event lacks are left alone, so use one Sample
  // for each layout.
  bool decode(Record record, Sample& sample) const;
  // Appends a whole SAMPLE record. False, with nothing appended, if it would be too large.
  bool encode(const Sample& sample, Bytes& out) const;

  // Of any record from the kernel. The time is 0 where there is none.
  uint64_t time_of(Record record) const {
    const size_t size = record.size();
    if (record.type() == RecordType::sample) {
      return time_offset_ && time_offset_ + 8 <= size ? load<uint64_t>(record.bytes().data() + time_offset_) : 0;
    }
    return origin_of(record).time;
  }
  Origin origin_of(Record record) const;

  // The trailer that ends the kernel's records other than samples.
  size_t trailer_size() const { return trailer_size_; }
  void encode_trailer(const Origin& origin, Bytes& out) const;

  // Where a record holds its event's id: from the start of a sample, and from the end of any other. 0 for nowhere.
  size_t id_offset() const { return id_offset_; }
  size_t id_offset_from_end() const { return id_offset_from_end_; }

 private:
  Attr attr_;
  size_t fixed_size_ = 0;
  size_t time_offset_ = 0;
  size_t id_offset_ = 0;
  size_t trailer_size_ = 0;
  size_t id_offset_from_end_ = 0;
};

}  // namespace sonde::perfdata
