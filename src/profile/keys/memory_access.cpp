#include "profile/keys/memory_access.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace sonde::profile {
namespace {

// The names, from a list for bits 0 and up, of the bits that are set.
std::string names_of_bits(uint64_t bits, std::string_view names, std::string_view between = " or ") {
  std::string text;
  for (; !names.empty(); bits >>= 1) {
    const std::string_view name = take_until(names, '|');
    if (bits & 1) text.append(text.empty() ? "" : between).append(name);
  }
  return text;
}

std::string or_unknown(const std::string& text) { return text.empty() ? "N/A" : text; }

// The place of the first that is equal to the value, or their count.
size_t place_among(uint64_t value, std::initializer_list<uint64_t> kinds) {
  return std::ranges::find(kinds, value) - kinds.begin();
}

// Older kernels give only the bits.
uint64_t level_that_answered(MemoryAccess access) {
  using namespace memory_flag;
  constexpr uint64_t unknown = 15;
  constexpr std::pair<uint64_t, uint64_t> numbers[] = {
      {l1, 1}, {l2, 2}, {l3, 3}, {uncached, 8}, {io, 10}, {fill_buffer, 12}, {local_ram | remote_ram, 13}};
  if (access.level_number != 0 && access.level_number != unknown) return access.level_number;
  const auto* found = std::ranges::find_if(numbers, [&](const auto& each) { return access.level_bits & each.first; });
  return access.level_bits & hit && found != std::end(numbers) ? found->second : unknown;
}

}  // namespace

constexpr MemoryAccess::Kinds MemoryAccess::operations{
    "Load Store Ld+St Pfetch Exec Other", [](MemoryAccess access) {
      using namespace memory_flag;
      return place_among(access.operation, {load, store, load | store, prefetch, execute});
    }};

constexpr MemoryAccess::Kinds MemoryAccess::caches{
    "L1 L2 L3 L4 L1-buf L2-buf Other",
    [](MemoryAccess access) { return place_among(level_that_answered(access), {1, 2, 3, 4, 12, 5}); }};

constexpr MemoryAccess::Kinds MemoryAccess::memories{
    "RAM MSC Uncach CXL I/O PMEM Other",
    [](MemoryAccess access) { return place_among(level_that_answered(access), {13, 6, 8, 9, 10, 14}); }};

constexpr MemoryAccess::Kinds MemoryAccess::snoops{
    "Hit HitM Miss Other", [](MemoryAccess access) {
      return place_among(access.snoop, {memory_flag::snoop_hit, memory_flag::snoop_modified, memory_flag::snoop_miss});
    }};

constexpr MemoryAccess::Kinds MemoryAccess::tlb_outcomes{
    "L1-Hit L2-Hit L?-Hit Miss Other", [](MemoryAccess access) -> size_t {
      constexpr uint64_t first_level = 8, second_level = 0x10;
      if (access.tlb & memory_flag::hit)
        return place_among(access.tlb & (first_level | second_level), {first_level, second_level});
      return access.tlb & memory_flag::miss ? 3 : 4;
    }};

MemoryAccess MemoryAccess::from(uint64_t data_src) { return std::bit_cast<MemoryAccess>(data_src); }

std::string MemoryAccess::operation_text() const {
  if (operation & 1) return "N/A";
  const std::string text = names_of_bits(uint64_t{1} << std::countr_zero(operation | 0x20U), "|LOAD|STORE|PFETCH|EXEC");
  return text.empty() ? "No" : text;
}

std::string MemoryAccess::level_text() const {
  constexpr unsigned unknown_level = 15;
  const std::string outcome = level_bits & memory_flag::hit ? " hit" : level_bits & memory_flag::miss ? " miss" : " ";
  if (level_number != 0 && level_number != unknown_level) {
    const std::string distance =
        names_of_bits(1 << hops, "|core, same node |node, same socket |socket, same board |board ");
    return (is_remote ? "Remote " : "") + distance +
           names_of_bits(1 << level_number,
                         "|L1|L2|L3|L4|L2 MHB|Memory-side Cache|L0|Uncached|CXL|I/O|Any cache|LFB/MAB|RAM|PMEM") +
           outcome;
  }
  const std::string levels = names_of_bits(level_bits >> 3,
                                           "L1|LFB/MAB|L2|L3|Local RAM|Remote RAM (1 hop)|Remote RAM (2 hops)|"
                                           "Remote Cache (1 hop)|Remote Cache (2 hops)|I/O|Uncached");
  return levels.empty() ? "N/A" : levels + outcome;
}

std::string MemoryAccess::snoop_text() const {
  return or_unknown(names_of_bits(snoop | extra_snoop << 5, "N/A|None|Hit|Miss|HitM|Fwd|Peer"));
}

std::string MemoryAccess::tlb_text() const {
  const uint64_t outcome = tlb & (memory_flag::hit | memory_flag::miss);
  return or_unknown(names_of_bits(tlb ^ outcome, "N/A|||L1|L2|Walker|Fault")) +
         names_of_bits(outcome, "| hit| miss", "");
}

std::string MemoryAccess::lock_text() const { return lock & 1 ? "N/A" : lock & memory_flag::locked ? "Yes" : "No"; }

std::string MemoryAccess::blocked_text() const {
  return blocked == 0 || (blocked & 1) ? " N/A" : names_of_bits(blocked, "| Data| Addr", "");
}

}  // namespace sonde::profile
