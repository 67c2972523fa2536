#include "capture/waits/wait_trimming.h"

#include "base/byte_writer.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {

void trim_waits_to_start(std::deque<stream::Chunk>& chunks, const perfdata::EventTable& events) {
  const auto found = std::ranges::find_if(events.all(), perfdata::is_wait_event);
  if (found == events.all().end()) return;
  const auto waits = static_cast<uint32_t>(found - events.all().begin());
  std::optional<uint64_t> start;
  perfdata::Sample wait;
  for (stream::Chunk& chunk : chunks) {
    Bytes trimmed;
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      const uint32_t event = events.index_of(record);
      if (!start && event != perfdata::EventTable::unknown) start = events.time_of(record, event);
      if (record.type() != perfdata::RecordType::sample || event != waits || !events.layout(waits).decode(record, wait))
        return ByteWriter(trimmed).append(record.bytes());
      wait.period = std::min(wait.period, wait.time - std::min(wait.time, start.value_or(0)));
      if (wait.period > 0) events.layout(waits).encode(wait, trimmed);
    });
    chunk = std::make_shared<const Bytes>(std::move(trimmed));
  }
}

}  // namespace sonde::capture
