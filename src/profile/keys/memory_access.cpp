#include "profile/keys/memory_access.h"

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

}  // namespace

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
