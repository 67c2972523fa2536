#include "probe/code/references.h"

#include <algorithm>

namespace sonde::probe {
namespace {

using InstructionTest = std::function<bool(LinkAddress)>;

// This covers relocations and exported symbols, which are loaded too.
template <typename Word>
bool holds_pointer(ByteSpan bytes, LinkAddress address, size_t alignment) {
  for (size_t at = 0; at + sizeof(Word) <= bytes.size(); at += alignment) {
    if (load<Word>(bytes.data() + at) == raw(address)) return true;
  }
  return false;
}

bool x86_code_refers(image::LinkedBytes code, LinkAddress address, const InstructionTest& is_known) {
  const std::byte* bytes = code.bytes.data();
  const uint64_t wanted = address - code.start;
  for (uint64_t at = 1; at + 4 <= code.bytes.size(); ++at) {
    if (at + 4 + static_cast<uint64_t>(int64_t{load<int32_t>(bytes + at)}) != wanted) continue;
    // A call, a jump, a conditional one, or an operand that counts from %rip.
    const auto before = load<uint8_t>(bytes + at - 1);
    if ((before == 0xe8 || before == 0xe9 || before >> 4 == 8 || (before & 0xc7) == 5) && !is_known(code.start + at))
      return true;
  }
  constexpr uint64_t short_reach = 130;
  if (!code.contains(address)) return false;
  for (uint64_t at = wanted - std::min(wanted, short_reach); at < wanted + short_reach && at + 2 <= code.bytes.size();
       ++at) {
    const auto opcode = load<uint8_t>(bytes + at);
    if ((opcode == 0xeb || opcode >> 4 == 7) &&
        at + 2 + static_cast<uint64_t>(int64_t{load<int8_t>(bytes + at + 1)}) == wanted && !is_known(code.start + at))
      return true;
  }
  return false;
}

uint64_t signed_bits(uint32_t word, int lowest, int count) {
  return static_cast<uint64_t>(int64_t{static_cast<int32_t>(word << (32 - lowest - count)) >> (32 - count)});
}

bool arm64_code_refers(image::LinkedBytes code, LinkAddress address, const InstructionTest& is_known) {
  constexpr uint64_t in_page = 0xfff;
  uint32_t given_page = 0, given_rest = 0;  // A bit for each register: an address is made by ADRP and then ADD.
  for (uint64_t at = 0; at + 4 <= code.bytes.size(); at += 4) {
    const auto word = load<uint32_t>(code.bytes.data() + at);
    const LinkAddress here = code.start + at;
    const uint64_t adr_distance = signed_bits(word, 5, 19) << 2 | (word >> 29 & 3);
    std::optional<uint64_t> distance;
    if ((word & 0x7c000000) == 0x14000000) {  // B and BL.
      distance = signed_bits(word, 0, 26) << 2;
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {  // B.cond, CBZ and CBNZ.
      distance = signed_bits(word, 5, 19) << 2;
    } else if ((word & 0x7e000000) == 0x36000000) {  // TBZ and TBNZ.
      distance = signed_bits(word, 5, 14) << 2;
    } else if ((word & 0x9f000000) == 0x10000000) {  // ADR.
      distance = adr_distance;
    } else if ((word & 0x9f000000) == 0x90000000) {  // ADRP.
      if ((raw(here) & ~in_page) + (adr_distance << 12) == (raw(address) & ~in_page)) given_page |= 1U << (word & 31);
    } else if ((word & 0xffc00000) == 0x91000000 && (word >> 10 & in_page) == (raw(address) & in_page)) {  // ADD.
      given_rest |= 1U << (word >> 5 & 31);
    }
    if (distance && here + *distance == address && !is_known(here)) return true;
  }
  return (given_page & ((raw(address) & in_page) == 0 ? ~0U : given_rest)) != 0;
}

template <typename Test>
bool any_loaded_part(const image::ElfFile& file, Test test) {
  return std::ranges::any_of(file.segments(), [&](const image::Segment& segment) {
    const ByteSpan rest = segment.type == PT_LOAD ? file.bytes_from(segment.address) : ByteSpan();
    return test(image::LinkedBytes{segment.address, rest.first(std::min<uint64_t>(rest.size(), segment.file_size))},
                (segment.flags & PF_X) != 0);
  });
}

}  // namespace

bool may_be_pointed_at(const MachineCode& code, LinkAddress address) {
  // These count their pointers from bases that are not searched for.
  if (code.is_go() || !code.file().is_64_bit()) return true;
  // In a file that can move, each pointer has a relocation, or is aligned.
  const bool is_fixed = code.file().type() == ET_EXEC;
  return any_loaded_part(code.file(), [&](image::LinkedBytes part, bool is_code) {
    return holds_pointer<uint64_t>(part.bytes, address, is_fixed ? 1 : 8) ||
           (is_fixed && is_code && !code.is_arm64() && holds_pointer<uint32_t>(part.bytes, address, 1));
  });
}

bool is_named_by_others(const MachineCode& code, LinkAddress address, const InstructionTest& is_known) {
  return any_loaded_part(code.file(), [&](image::LinkedBytes part, bool is_code) {
    return is_code && (code.is_arm64() ? arm64_code_refers : x86_code_refers)(part, address, is_known);
  });
}

}  // namespace sonde::probe
