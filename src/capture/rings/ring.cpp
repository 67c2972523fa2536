#include "capture/rings/ring.h"

#include <linux/perf_event.h>
#include <unistd.h>

#include <atomic>
#include <map>

#include <fmt/format.h>

namespace sonde::capture {
namespace {

perf_event_mmap_page& control_page(std::span<std::byte> memory) {
  return *reinterpret_cast<perf_event_mmap_page*>(memory.data());
}

void append_bytes(Bytes& out, ByteSpan bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

// A stack copy is stored as: size | bytes | how many of them were filled. Most stacks fill a fraction.
void append_with_trimmed_stack(perfdata::Record record, const perfdata::SampleLayout& layout, Bytes& out) {
  const ByteSpan bytes = record.bytes();
  perfdata::Sample sample;
  if (!layout.decode(record, sample) || sample.user_stack.data() == nullptr) return append_bytes(out, bytes);
  const size_t stack_at = sample.user_stack.data() - bytes.data();
  const auto reserved = load<uint64_t>(bytes.data() + stack_at - sizeof(uint64_t));
  // A size of 0 would mean that no count follows.
  const uint64_t kept = std::max<uint64_t>(align_up(sample.user_stack.size(), 8), 8);
  if (kept >= reserved) return append_bytes(out, bytes);

  const size_t start = out.size();
  append_bytes(out, bytes.first(stack_at + kept));
  append_bytes(out, bytes.subspan(stack_at + reserved));
  store_at<uint64_t>(&out[start + stack_at - sizeof(uint64_t)], kept);
  store_at<uint16_t>(&out[start + offsetof(perfdata::RecordHeader, size)], out.size() - start);
}

bool any_copies_stacks(const perfdata::EventTable& events) {
  return std::ranges::any_of(events.all(), [](const perfdata::Event& event) {
    return event.attr.samples(perfdata::sample_field::stack_user);
  });
}

}  // namespace

size_t page_size() { return ::sysconf(_SC_PAGESIZE); }

Ring::Ring(kernel::Kernel& kernel, std::span<std::byte> memory, int fd, int cpu)
    : kernel_(kernel), memory_(memory), data_(memory.subspan(page_size())), cpu_(cpu), events_{fd} {}

size_t Ring::unread_bytes() const {
  perf_event_mmap_page& control = control_page(memory_);
  // Acquiring the head makes the records before it visible.
  return std::atomic_ref(control.data_head).load(std::memory_order_acquire) - control.data_tail;
}

ByteSpan Ring::contiguous(uint64_t position, size_t size) {
  const ByteSpan to_end = data_.subspan(position & (data_.size() - 1));
  if (size <= to_end.size()) return to_end.first(size);
  joined_.assign(to_end.begin(), to_end.end());
  append_bytes(joined_, data_.first(size - to_end.size()));
  return joined_;
}

ByteSpan Ring::with_alias(ByteSpan record) {
  if (aliases_.empty()) return record;
  const bool is_sample = perfdata::Record(record.data()).type() == perfdata::RecordType::sample;
  const size_t id_at = is_sample ? sizeof(perfdata::RecordHeader) : record.size() - sizeof(uint64_t);
  const auto alias = aliases_.find(load<uint64_t>(record.data() + id_at));
  if (alias == aliases_.end()) return record;
  aliased_.assign(record.begin(), record.end());
  store_at<uint64_t>(&aliased_[id_at], alias->second);
  return aliased_;
}

void Ring::drain(const perfdata::EventTable& events, Bytes& out) {
  perf_event_mmap_page& control = control_page(memory_);
  const uint64_t tail = control.data_tail, head = tail + unread_bytes();
  if (!any_copies_stacks(events) && aliases_.empty()) {
    const ByteSpan to_end = data_.subspan(tail & (data_.size() - 1));
    const size_t first_part = std::min<size_t>(to_end.size(), head - tail);
    append_bytes(out, to_end.first(first_part));
    append_bytes(out, data_.first(head - tail - first_part));
  } else {
    for (uint64_t at = tail; at < head;) {
      const size_t size = load<perfdata::RecordHeader>(contiguous(at, sizeof(perfdata::RecordHeader)).data()).size;
      const perfdata::Record record(with_alias(contiguous(at, size)).data());
      const uint32_t index =
          record.type() == perfdata::RecordType::sample ? events.index_of(record) : perfdata::EventTable::unknown;
      if (index == perfdata::EventTable::unknown) {
        append_bytes(out, record.bytes());
      } else {
        append_with_trimmed_stack(record, events.layout(index), out);
      }
      at += size;
    }
  }
  const size_t largest_record = any_copies_stacks(events) ? UINT16_MAX : 16 << 10;
  if (unread_bytes() + largest_record > data_.size()) has_been_full_ = true;
  // Releasing the tail keeps the kernel from overwriting what we have not yet copied.
  std::atomic_ref(control.data_tail).store(head, std::memory_order_release);
}

Result<std::optional<Rings>> map_rings(kernel::Kernel& kernel, const events::OpenedEvents& events, size_t data_bytes) {
  Rings rings;
  std::map<std::pair<int, int>, Ring*> by_place;
  for (const events::OpenedEvent& event : events.events) {
    for (const events::Counter& counter : event.counters) {
      const int fd = counter.fd.get();
      Ring*& ring = by_place[{counter.cpu, counter.cpu == kernel::any_cpu ? counter.tid : kernel::any_thread}];
      if (ring) {
        if (const auto shared = kernel.share_ring(fd, ring->event_to_poll()); !shared) {
          return fail_errno(fmt::format("cannot record '{}' together with the other events", event.name),
                            shared.error(), "record it alone");
        }
        if (!event.follows_cpus) ring->add_event(fd);  // It would never report that the threads have ended.
        continue;
      }
      const auto memory = kernel.map_ring(fd, page_size() + data_bytes);
      if (!memory && (memory.error() == EPERM || memory.error() == ENOMEM)) return std::optional<Rings>();
      if (!memory) return fail_errno(fmt::format("cannot get a buffer for '{}'", event.name), memory.error());
      ring = rings.emplace_back(std::make_unique<Ring>(kernel, *memory, fd, counter.cpu)).get();
    }
  }
  return std::optional(std::move(rings));
}

}  // namespace sonde::capture
