// The samples of `record --heap`. Each is one allocation: its address is the block's, its weight the block's size, and
// its period the bytes that it stands for. The file describes three events, but stores only samples of the last.
// Readers work out the other two from the records that say when each block was released.
#pragma once
#include "perfdata/event_table.h"

namespace sonde::perfdata {

enum class HeapView : uint8_t { live, peak, allocated };
constexpr std::array<std::string_view, 3> heap_event_names = {"heap-live", "heap-peak", "heap-allocated"};

inline std::optional<HeapView> heap_view_of(const Event& event) {
  const auto* const name = std::ranges::find(heap_event_names, event.name);
  const bool is_ours = event.attr.type == event_type::software && name != heap_event_names.end();
  return is_ours ? std::optional(static_cast<HeapView>(name - heap_event_names.begin())) : std::nullopt;
}

// The three stand side by side, in the order of their views.
struct HeapEvents {
  static std::optional<HeapEvents> of(const EventTable& events);

  uint32_t of_view(HeapView view) const { return first + static_cast<uint32_t>(view); }
  bool has(uint32_t event) const { return event - first < heap_event_names.size(); }

  uint32_t first = 0;
};

// How many allocations a sample stands for. Fractions are rounded by chance, so that sums come out right.
uint64_t allocations_of(const Sample& sample);

struct HeapRelease {
  uint64_t time = 0;
  uint64_t address = 0;
  uint64_t length = 0;  // Of what munmap took away. 0 for the block that starts at the address.
  int64_t pid = 0;
};
// Empty for any other record.
Packed<HeapRelease> decode_heap_releases(Record record);
void encode_heap_releases(std::span<const HeapRelease> releases, const Origin& origin, const SampleLayout& layout,
                          Bytes& out);

}  // namespace sonde::perfdata
