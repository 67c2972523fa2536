#include "stream/batcher.h"

namespace sonde::stream {
namespace {

class ChunkStorage : public perfdata::Storage {
 public:
  explicit ChunkStorage(Chunk chunk) : chunk_(std::move(chunk)) {}
  Result<ByteSpan> read(uint64_t offset, std::span<std::byte> room) const override {
    return ByteSpan(*chunk_).subspan(offset, room.size());
  }

 private:
  Chunk chunk_;
};

}  // namespace

Result<> Batcher::write(const Chunk& chunk) {
  const std::shared_ptr<const perfdata::Storage> storage = std::make_shared<ChunkStorage>(chunk);
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    sequencer_.add(record, events_.time_of(record), storage, record.bytes().data() - chunk->data());
  });
  return {};
}

Result<> Batcher::end_round(double) {
  sequencer_.end_round();
  return pass_on(sequencer_.take_settled());
}

Result<> Batcher::pass_on(const Result<perfdata::Batch>& batch) const {
  if (!batch) return Failure(batch.error());
  return batch->blocks.empty() ? Result<>() : take_(*batch);
}

}  // namespace sonde::stream
