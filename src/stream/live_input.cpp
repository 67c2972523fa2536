#include "stream/live_input.h"

namespace sonde::stream {
namespace {

class ChunkStorage : public perfdata::Storage {
 public:
  explicit ChunkStorage(Chunk chunk) : chunk_(std::move(chunk)) {}
  Result<ByteSpan> view(uint64_t offset, size_t, Hold&) const override { return ByteSpan(*chunk_).subspan(offset); }

 private:
  Chunk chunk_;
};

}  // namespace

void add_chunk(const Chunk& chunk, const perfdata::EventTable& events, perfdata::Sequencer& sequencer) {
  const std::shared_ptr<const perfdata::Storage> storage = std::make_shared<ChunkStorage>(chunk);
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    sequencer.add(record, events.time_of(record), storage, record.bytes().data() - chunk->data());
  });
}

}  // namespace sonde::stream
