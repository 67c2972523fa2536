// The recorder's end of the shim's memory, with a lane that a process has filled with the input.
#include "capture/heap/heap_lanes.h"

#include "base/byte_reader.h"
#include "fuzz/targets.h"

namespace sonde::fuzz {

void heap(ByteSpan input) {
  static const auto channel = std::make_unique<HeapChannel>();
  ByteReader reader(input);
  const std::array positions{reader.read<uint32_t>(), reader.read<uint32_t>()};
  const ByteSpan records = reader.rest().first(std::min<size_t>(reader.rest().size(), heap_lane_size));
  const auto lane = std::as_writable_bytes(std::span(channel->bytes[0]));
  std::ranges::copy(records, lane.begin());
  std::ranges::copy(records, lane.last(records.size()).begin());
  capture::HeapLanes lanes(*channel);
  for (const uint32_t written : positions) {
    channel->lanes[0].written = written;
    lanes.read([&](const HeapAllocation&, ByteSpan stack, HeapLane&) {
      require(stack.data() >= lane.data() && stack.data() + stack.size() <= lane.data() + lane.size());
      return true;
    });
  }
}

}  // namespace sonde::fuzz
