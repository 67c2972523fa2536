#include "perfdata/reading/sequencer.h"

#include <algorithm>

#include "base/byte_writer.h"

namespace sonde::perfdata {

void Sequencer::end_round() {
  settled_ = std::exchange(latest_of_last_round_, latest_);
  open_storage_ = nullptr;
}

void Sequencer::open_block(uint64_t time, const std::shared_ptr<const Storage>& storage, uint64_t offset) {
  blocks_.push_back({.storage = storage, .offset = offset, .first = {time, position_}});
  open_storage_ = storage.get();
  open_end_ = offset;
}

void Sequencer::keep_side_band(Record record, uint64_t time) {
  if (record.type() == RecordType::callchain_deferred) return;
  side_band_.push_back({{time, position_}, side_band_bytes_.size()});
  ByteWriter(side_band_bytes_).append(record.bytes());
}

Result<Batch> Sequencer::take_until(uint64_t time) {
  Batch batch;
  std::vector<Block> later;
  for (Block& block : blocks_) {
    if (block.first.time > time) {
      later.push_back(std::move(block));
      continue;
    }
    if (block.last_time > time) SONDE_TRY(split_block(block, time, later));
    batch.blocks.push_back(std::move(block));
  }
  blocks_ = std::move(later);
  take_side_band(time, batch);
  open_storage_ = nullptr;
  taken_position_ = position_;
  return batch;
}

// Leaves the records up to `time` in the block.
Result<> Sequencer::split_block(Block& block, uint64_t time, std::vector<Block>& later) const {
  WindowReader reader;
  const auto records = SONDE_TRY(reader.read({.blocks = {&block}}, events_));
  const auto cut = std::ranges::find_if(records, [&](const OrderedRecord& r) { return r.order.time > time; });
  if (cut == records.end()) return {};
  const uint32_t kept = cut->order.position - block.first.position;
  later.push_back({block.storage, block.offset + kept, block.size - kept, cut->order, block.last_time});
  block.size = kept;
  block.last_time = time;
  return {};
}

void Sequencer::take_side_band(uint64_t time, Batch& batch) {
  batch.side_band_bytes = std::exchange(side_band_bytes_, {});
  for (const KeptRecord& kept : std::exchange(side_band_, {})) {
    const Record record(batch.side_band_bytes.data() + kept.offset);
    if (kept.order.time <= time) {
      batch.side_band.push_back({kept.order, record, events_.index_of(record)});
    } else {
      side_band_.push_back({kept.order, side_band_bytes_.size()});
      ByteWriter(side_band_bytes_).append(record.bytes());
    }
  }
  std::ranges::sort(batch.side_band, {}, &OrderedRecord::order);
}

}  // namespace sonde::perfdata
