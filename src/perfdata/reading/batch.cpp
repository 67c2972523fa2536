#include "perfdata/reading/batch.h"

#include <algorithm>

namespace sonde::perfdata {
namespace {

// Merges neighbouring sorted runs, pass by pass. A window has about one run for each CPU.
void merge_runs(std::vector<OrderedRecord>& records, std::vector<OrderedRecord>& spare) {
  const auto earlier = [](const OrderedRecord& a, const OrderedRecord& b) { return a.order < b.order; };
  while (true) {
    auto start = records.begin();
    auto middle = std::is_sorted_until(start, records.end(), earlier);
    if (middle == records.end()) return;
    spare.clear();
    while (start != records.end()) {
      const auto end = std::is_sorted_until(middle, records.end(), earlier);
      std::merge(start, middle, middle, end, std::back_inserter(spare), earlier);
      start = end;
      middle = std::is_sorted_until(start, records.end(), earlier);
    }
    records.swap(spare);
  }
}

}  // namespace

Result<std::span<const OrderedRecord>> WindowReader::read(const Window& window, const EventTable& events) {
  size_t total = 0;
  for (const Block* block : window.blocks) total += block->size;
  if (room_size_ < total) {
    room_size_ = total + total / 4;
    room_ = std::make_unique_for_overwrite<std::byte[]>(room_size_);
  }
  records_.clear();

  const auto is_apart = [](const Block* a, const Block* b) {
    return a->storage != b->storage || a->offset + a->size != b->offset;
  };
  std::span<std::byte> room(room_.get(), total);
  for (auto next = window.blocks.begin(); next != window.blocks.end();) {
    const auto last = std::min(std::adjacent_find(next, window.blocks.end(), is_apart), window.blocks.end() - 1);
    const uint64_t start = (*next)->offset, size = (*last)->offset + (*last)->size - start;
    const ByteSpan bytes = SONDE_TRY((*next)->storage->read(start, room.first(size)));
    room = room.subspan(size);
    for (; next <= last; ++next)
      add_records(**next, bytes.subspan((*next)->offset - start, (*next)->size), window, events);
  }
  if (window.is_ordered) merge_runs(records_, spare_);
  return records_;
}

[[gnu::flatten]] void WindowReader::add_records(const Block& block, ByteSpan bytes, const Window& window,
                                                const EventTable& events) {
  RecordOrder order = block.first;
  for_each_record(bytes, [&](Record record) {
    const uint32_t event = events.index_of(record);
    if (const uint64_t time = events.time_of(record, event); time != UINT64_MAX)
      order.time = std::max(order.time, time);
    if (!window.is_ordered || (order >= window.begin && order < window.end)) records_.push_back({order, record, event});
    order.position += record.size();
  });
}

std::vector<Window> Batch::unordered_windows(size_t target_bytes) const {
  std::vector<Window> windows;
  size_t filled = target_bytes;
  for (const Block& block : blocks) {
    if (filled >= target_bytes) {
      windows.emplace_back();
      filled = 0;
    }
    windows.back().blocks.push_back(&block);
    filled += block.size;
  }
  return windows;
}

std::vector<Window> Batch::ordered_windows(size_t target_bytes) const {
  std::vector<const Block*> by_start;
  by_start.reserve(blocks.size());
  for (const Block& block : blocks) by_start.push_back(&block);
  std::ranges::sort(by_start, {}, &Block::first);

  std::vector<Window> windows;
  std::vector<const Block*> carried;
  for (auto next = by_start.begin(); next != by_start.end();) {
    Window& window = windows.emplace_back(Window{.blocks = carried, .begin = (*next)->first, .is_ordered = true});
    // With as many new bytes as carried ones, reading blocks again at most doubles the work.
    size_t wanted = 0;
    for (const Block* block : carried) wanted += block->size;
    wanted = std::max(wanted, std::max<size_t>(target_bytes, 1));
    for (size_t filled = 0; filled < wanted && next != by_start.end(); ++next) {
      window.blocks.push_back(*next);
      filled += (*next)->size;
    }
    if (next != by_start.end()) window.end = (*next)->first;
    std::ranges::sort(window.blocks);
    carried = window.blocks;
    std::erase_if(carried, [&](const Block* block) { return block->last() <= window.end; });
  }
  return windows;
}

}  // namespace sonde::perfdata
