#include "image/elf/plt_stubs.h"

#include <elf.h>

#include <ranges>

#include <absl/container/flat_hash_map.h>

#include "base/byte_reader.h"
#include "image/elf/elf_tables.h"

namespace sonde::image {
namespace {

struct SlotJump {
  uint64_t slot = 0;
  size_t length = 0;  // Of the instructions that were matched.
};

bool skip_opcode(ByteReader& reader, std::string_view opcode) {
  if (!as_text(reader.rest()).starts_with(opcode)) return false;
  reader.take(opcode.size());
  return true;
}

// [endbr64] [mov $index,%r11d] [bnd] jmp *slot(%rip)
std::optional<SlotJump> decode_x86_stub(ByteSpan code, LinkAddress at) {
  ByteReader reader(code);
  skip_opcode(reader, "\xf3\x0f\x1e\xfa");
  if (skip_opcode(reader, "\x41\xbb")) reader.take(4);
  skip_opcode(reader, "\xf2");
  if (!skip_opcode(reader, "\xff\x25")) return std::nullopt;
  const auto distance = reader.read<int32_t>();
  const size_t length = code.size() - reader.remaining();
  return SlotJump{raw(at) + length + distance, length};
}

// [bti c]; adrp x16, page; ldr x17, [x16, offset]
std::optional<SlotJump> decode_arm64_stub(ByteSpan code, LinkAddress at) {
  ByteReader reader(code);
  if (skip_opcode(reader, "\x5f\x24\x03\xd5")) at = at + 4;
  const auto adrp = reader.read<uint32_t>();
  const auto ldr = reader.read<uint32_t>();
  if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) return std::nullopt;
  const uint32_t pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);
  const int64_t distance = int64_t{static_cast<int32_t>(pages << 11)} * 2;  // 21 signed bits of 4 KB pages.
  return SlotJump{(raw(at) & ~uint64_t{0xfff}) + distance + (ldr >> 10 & 0xfff) * 8, code.size() - reader.remaining()};
}

using StubsBySlot = absl::flat_hash_map<uint64_t, LinkAddress>;

StubsBySlot decode_stubs(const ElfFile& file, const Section& plt) {
  const bool x86 = file.machine() == EM_X86_64;
  const size_t step = x86 ? 8 : 4;
  const ByteSpan code = file.contents(plt);
  // The header that calls the dynamic linker looks like a stub from its second instruction on.
  const bool arm64_header = !x86 && as_text(code).substr(0, 8).find("\xf0\x7b\xbf\xa9") != std::string_view::npos;
  StubsBySlot stubs;
  for (size_t offset = arm64_header ? 32 : 0; offset < code.size();) {
    const LinkAddress at = plt.address + offset;
    const auto jump = (x86 ? decode_x86_stub : decode_arm64_stub)(code.subspan(offset), at);
    if (jump) stubs.emplace(jump->slot, at);
    offset += jump ? align_up(jump->length, step) : step;
  }
  return stubs;
}

}  // namespace

bool is_plt(const Section& section) {
  return section.name == ".plt" || section.name == ".plt.sec" || section.name == ".plt.got" || section.name == ".iplt";
}

std::vector<PltStub> find_plt_stubs(const ElfFile& file, const Section& plt) {
  if (file.machine() != EM_X86_64 && file.machine() != EM_AARCH64) return {};
  StubsBySlot unnamed = decode_stubs(file, plt);
  std::vector<PltStub> stubs;
  // Backwards, because the relocations of slots follow what can be megabytes of others.
  for (const Section& table : file.sections() | std::views::reverse) {
    if (table.type != SHT_RELA || !(table.flags & SHF_ALLOC)) continue;
    const Relocations relocations(file, table);
    for (size_t index = relocations.size(); index > 0 && !unnamed.empty();) {
      const Relocation relocation = relocations[--index];
      const auto stub = unnamed.extract(relocation.place);
      if (!stub) continue;
      const auto resolver = LinkAddress{static_cast<uint64_t>(relocation.addend)};
      stubs.push_back({{stub.mapped()}, relocations.symbols()[relocation.symbol].name, resolver});
    }
  }
  std::ranges::sort(stubs, {}, [](const PltStub& stub) { return stub.code.start; });
  LinkAddress end = plt.address + plt.size;
  const uint64_t longest = file.machine() == EM_X86_64 ? 16 : 24;
  for (PltStub& stub : stubs | std::views::reverse) {
    stub.code.size = std::min(end - stub.code.start, longest);
    end = stub.code.start;
  }
  return stubs;
}

}  // namespace sonde::image
