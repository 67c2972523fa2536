// One operation that Arm's Statistical Profiling Extension sampled, from its packets.
#pragma once
#include <optional>

#include "base/byte_reader.h"

namespace sonde::itrace {

namespace spe_event {
enum : uint64_t {
  l1_access = 1 << 2,
  l1_refill = 1 << 3,
  tlb_access = 1 << 4,
  tlb_walk = 1 << 5,
  llc_access = 1 << 8,
  llc_miss = 1 << 9,
  remote_access = 1 << 10,
  partial_predicate = 1 << 17,
  empty_predicate = 1 << 18,
};
}

struct SpeRecord {
  enum class Operation { other, load, store, branch };

  // Takes one off the front. Nothing at the end, or after a byte that starts no packet, which `is_damaged` tells.
  static std::optional<SpeRecord> take(ByteReader& packets, bool& is_damaged);

  Operation operation = Operation::other;
  bool is_on_vectors = false;  // Those of SVE.
  uint64_t events = 0;
  uint64_t ip = 0;
  uint64_t target = 0;
  uint64_t address = 0;
  uint64_t physical_address = 0;
  uint64_t latency = 0;
  std::optional<int32_t> context;  // A thread's id, if the kernel puts that there.
  std::optional<uint64_t> ticks;
};

}  // namespace sonde::itrace
