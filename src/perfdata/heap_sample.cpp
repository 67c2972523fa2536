#include "perfdata/heap_sample.h"

#include "perfdata/extension_record.h"

namespace sonde::perfdata {

std::optional<HeapEvents> HeapEvents::of(const EventTable& events) {
  using enum HeapView;
  for (uint32_t first = 0; first + heap_event_names.size() <= events.size(); ++first) {
    if (heap_view_of(events[first]) == live && heap_view_of(events[first + 1]) == peak &&
        heap_view_of(events[first + 2]) == allocated)
      return HeapEvents{first};
  }
  return std::nullopt;
}

uint64_t allocations_of(const Sample& sample) {
  if (sample.weight == 0 || sample.weight >= sample.period) return 1;
  const uint64_t chance = (sample.time * 0x9e3779b97f4a7c15 >> 24) % sample.weight;
  return sample.period / sample.weight + (chance < sample.period % sample.weight);
}

Packed<HeapRelease> decode_heap_releases(Record record) {
  return Packed<HeapRelease>(extension_payload(record, ExtensionKind::heap_releases).value_or(ByteSpan()));
}

void encode_heap_releases(std::span<const HeapRelease> releases, const Origin& origin, const SampleLayout& layout,
                          Bytes& out) {
  constexpr size_t per_record = 1024;
  for (size_t done = 0; done < releases.size(); done += per_record) {
    const auto part = releases.subspan(done, std::min(per_record, releases.size() - done));
    encode_extension(ExtensionKind::heap_releases, std::as_bytes(part), origin, layout, out);
  }
}

}  // namespace sonde::perfdata
