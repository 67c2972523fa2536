// A thread's memory at one moment, from its stack pointer up.
#pragma once
#include <memory>

#include "image/unwind/placed_bytes.h"
#include "image/unwind/script_stack.h"

namespace sonde::image {

constexpr size_t stack_page_size = 4096;  // Whatever the size of the kernel's pages.
using StackPage = std::array<std::byte, stack_page_size>;
// From the one that holds the stack pointer. Null where none was read. Copies share the pages that did not change.
using StackPages = std::vector<std::shared_ptr<const StackPage>>;

// A return address that the kernel has replaced with that of its trampoline, for a return probe.
struct ProbedReturn {
  uint64_t cfa = 0;  // Of the function that will return there.
  uint64_t address = 0;
};

// The inside of a large frame, which unwinding does not read. rustc has one of half a megabyte. It is known again by
// the return addresses at its two ends. Should those be left over from a frame that is gone, a stack is only truncated.
struct UnreadRange {
  uint64_t start = 0, end = 0;
  uint64_t inner_slot = 0, inner_value = 0;
  uint64_t outer_slot = 0, outer_value = 0;

  bool operator==(const UnreadRange&) const = default;
};

// What a sample's record has no room for.
struct DeepStack {
  enum class End : uint8_t { top, size_limit, no_room, unknown_top };

  StackPages pages;
  End end = End::top;
  bool lacks_unread_range = false;
  uint64_t trampoline = 0;
  std::vector<ProbedReturn> probed_returns;
  ScriptStack script;
};

struct StackCopy {
  RuntimeAddress start{};
  ByteSpan bytes;
  const StackPages* pages = nullptr;
  unsigned word_size = sizeof(uint64_t);

  std::optional<uint64_t> word_at(RuntimeAddress address) const {
    const std::byte* word = find(address, word_size);
    if (!word) return std::nullopt;
    return word_size == sizeof(uint64_t) ? load<uint64_t>(word) : load<uint32_t>(word);
  }

  // Null unless all of them were copied.
  const std::byte* find(RuntimeAddress address, size_t size) const {
    if (const uint64_t offset = address - start; offset < bytes.size() && bytes.size() - offset >= size) [[likely]]
      return bytes.data() + offset;
    const uint64_t page = raw(address) / stack_page_size - raw(start) / stack_page_size;
    const uint64_t offset = raw(address) % stack_page_size;
    if (!pages || address < start || page >= pages->size() || offset + size > stack_page_size) return nullptr;
    return (*pages)[page] ? (*pages)[page]->data() + offset : nullptr;
  }
};

}  // namespace sonde::image
