// The buffers that the kernel writes records into: one for each CPU, or for each thread that is followed everywhere.
#pragma once
#include <atomic>
#include <memory>
#include <vector>

#include "events/opening/open.h"
#include "perfdata/event_table.h"

namespace sonde::capture {

class Ring {
 public:
  // `memory` is the control page and then the data, as mapped from the event `fd`.
  Ring(kernel::Kernel& kernel, std::span<std::byte> memory, int fd, int cpu);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { kernel_.unmap_ring(memory_); }

  // Records are given the other id, in the place that PERF_SAMPLE_IDENTIFIER fixes.
  using IdAliases = absl::flat_hash_map<uint64_t, uint64_t>;
  void set_aliases(IdAliases aliases) { aliases_ = std::move(aliases); }

  int cpu() const { return cpu_; }
  void add_event(int fd) { events_.push_back(fd); }
  bool has(int fd) const { return std::ranges::count(events_, fd) > 0; }  // Until it is drained.
  std::span<std::byte> memory() const { return memory_; }

  // Any event of the ring reports its wake-ups, until that event's thread and all its children have ended.
  // -1 when none is left.
  int event_to_poll() const { return events_.empty() ? -1 : events_.back(); }
  void drop_polled_event() { events_.pop_back(); }

  size_t unread_bytes() const;
  bool has_been_full() const { return has_been_full_; }  // From any thread.
  // Moves the unread records to `out`. A stack copy is cut down to the part that the kernel filled.
  void drain(const perfdata::EventTable& events, Bytes& out);

 private:
  ByteSpan contiguous(uint64_t position, size_t size);
  ByteSpan with_alias(ByteSpan record);

  kernel::Kernel& kernel_;
  std::span<std::byte> memory_;
  std::span<std::byte> data_;
  int cpu_;
  std::vector<int> events_;
  std::atomic<bool> has_been_full_ = false;
  IdAliases aliases_;
  Bytes aliased_;
  Bytes joined_;  // A record that wraps around.
};

using Rings = std::vector<std::unique_ptr<Ring>>;

size_t page_size();

// Sends every event's records to a ring of `data_bytes`. Empty if that is more memory than may be locked.
Result<std::optional<Rings>> map_rings(kernel::Kernel& kernel, const events::OpenedEvents& events, size_t data_bytes);

}  // namespace sonde::capture
