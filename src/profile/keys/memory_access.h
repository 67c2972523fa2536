// Where a sampled load or store found its data: the data_src field of a sample, and its words in reports.
#pragma once
#include <cstdint>
#include <string>

namespace sonde::profile {

struct MemoryAccess {
  uint64_t operation : 5;
  uint64_t level_bits : 14;  // The older form; level_number is preferred.
  uint64_t snoop : 5;
  uint64_t lock : 2;
  uint64_t tlb : 7;
  uint64_t level_number : 4;
  uint64_t is_remote : 1;
  uint64_t extra_snoop : 2;
  uint64_t blocked : 3;
  uint64_t hops : 3;
  uint64_t reserved : 18;

  static MemoryAccess from(uint64_t data_src);

  std::string operation_text() const;
  std::string level_text() const;
  std::string snoop_text() const;
  std::string tlb_text() const;
  std::string lock_text() const;
  std::string blocked_text() const;

  // Ways to sort accesses into a few kinds.
  struct Kinds {
    std::string_view names;  // With spaces between. The last is for all that fit no other.
    size_t (*of)(MemoryAccess);
  };
  static const Kinds operations, caches, memories, snoops, tlb_outcomes;
};

// The flags of MemoryAccess's fields. In each, 1 means that nothing is known.
namespace memory_flag {
// clang-format off
enum : uint64_t {
  load = 2, store = 4, prefetch = 8, execute = 0x10,
  hit = 2, miss = 4,
  l1 = 8, fill_buffer = 0x10, l2 = 0x20, l3 = 0x40, local_ram = 0x80, remote_ram = 0x300, remote_cache = 0xc00,
  io = 0x1000, uncached = 0x2000,
  snoop_hit = 4, snoop_miss = 8, snoop_modified = 0x10,
  snoop_forwarded = 1, snoop_peer = 2,
  locked = 2,
  blocked_by_data = 2, blocked_by_address = 4,
};
// clang-format on
}  // namespace memory_flag

}  // namespace sonde::profile
