#include "capture/traces/trace_area.h"

#include <linux/perf_event.h>

#include <atomic>

#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

perf_event_mmap_page& page_of(std::span<std::byte> ring) {
  return *reinterpret_cast<perf_event_mmap_page*>(ring.data());
}

// Intel's packets have only its lower bits.
uint64_t whole_counter() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

}  // namespace

kernel::SysResult<std::unique_ptr<TraceArea>> TraceArea::map(kernel::Kernel& kernel, std::span<std::byte> ring, int fd,
                                                             size_t bytes, perfdata::TracePiece place,
                                                             bool is_overwritten) {
  page_of(ring).aux_offset = ring.size();
  page_of(ring).aux_size = bytes;
  return kernel.map_trace_area(fd, ring.size(), bytes, is_overwritten).map([&](std::span<std::byte> area) {
    return std::unique_ptr<TraceArea>(new TraceArea(kernel, ring, area, fd, place, is_overwritten));
  });
}

Bytes TraceArea::clock_record() const {
  const perf_event_mmap_page& page = page_of(ring_);
  std::array<uint64_t, 6> words{};
  for (uint32_t version = 1; version % 2 != 0 || version != std::atomic_ref(page_of(ring_).lock).load();) {
    version = std::atomic_ref(page_of(ring_).lock).load();
    words = {page.time_shift, page.cap_user_time_zero ? page.time_mult : 0,
             page.time_zero,  page.time_cycles,
             page.time_mask,  page.cap_user_time_zero | uint64_t{page.cap_user_time_short} << 8};
  }
  Bytes record;
  perfdata::encode_record(perfdata::RecordType::time_conv, 0, std::as_bytes(std::span(words)), record);
  return record;
}

// The head need not count how often it has gone round, so what lies after it is the oldest trace, or never written.
Result<bool> TraceArea::copy_snapshot(perfdata::Writer& writer, uint64_t head) {
  const ByteSpan newer = area_.first(head % area_.size());
  ByteSpan older = area_.subspan(newer.size());
  if (as_text(older).find_first_not_of('\0') == std::string_view::npos) older = {};
  if (std::exchange(last_head_, head) == head || older.size() + newer.size() == 0) return false;
  place_.reference = whole_counter();
  SONDE_TRY(writer.write_trace(place_, older, newer));
  place_.position += 2 * area_.size();  // So that no reader takes the next to follow on.
  return true;
}

Result<bool> TraceArea::move_to(perfdata::Writer& writer) {
  perf_event_mmap_page& page = page_of(ring_);
  const uint64_t head = std::atomic_ref(page.aux_head).load(std::memory_order_acquire);
  if (is_overwritten_) return copy_snapshot(writer, head);
  place_.position = page.aux_tail;
  if (head == place_.position) return false;
  place_.reference = whole_counter();
  const size_t size = std::min<uint64_t>(head - place_.position, area_.size());
  const ByteSpan to_end = area_.subspan(place_.position & (area_.size() - 1));
  const size_t first_part = std::min(size, to_end.size());
  SONDE_TRY(writer.write_trace(place_, to_end.first(first_part), area_.first(size - first_part)));
  std::atomic_ref(page.aux_tail).store(head, std::memory_order_release);
  return true;
}

}  // namespace sonde::capture
