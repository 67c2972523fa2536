// Turns records, in the order in which they were written, into batches.
//
// The recorder ends each pass over its rings with FINISHED_ROUND. A record of one round can be older than records of
// the round before, but not than those of the round before that. So when a round ends, everything up to the latest
// time of the previous round is known.
#pragma once
#include "perfdata/reading/batch.h"
#include "perfdata/reading/sample_runs.h"

namespace sonde::perfdata {

class Sequencer {
 public:
  explicit Sequencer(const EventTable& events) : events_(events) {}

  // Takes a record from the kernel, which `storage` holds at `offset`. `time` is EventTable::time_of(record).
  void add(Record record, uint64_t time, const std::shared_ptr<const Storage>& storage, uint64_t offset) {
    if (time == 0 || time == UINT64_MAX) time = settled_;  // Without a time, it takes effect as soon as it is met.
    if (record.type() != RecordType::sample) [[unlikely]]
      keep_side_band(record, time);
    extend(record.size(), time, time, storage, offset);
  }
  void add(const SampleRun& run, const std::shared_ptr<const Storage>& storage) {
    const bool has_times = run.first_time != 0;
    extend(run.size, has_times ? run.first_time : settled_, has_times ? run.last_time : settled_, storage, run.offset);
  }

  void end_round();

  uint64_t settled_time() const { return settled_; }
  // Bytes added since the last batch was taken.
  uint64_t fresh_bytes() const { return position_ - taken_position_; }

  // Everything that the rounds have settled, or, when the recording has ended, all the rest.
  Result<Batch> take_settled() { return take_until(settled_); }
  Result<Batch> take_rest() { return take_until(UINT64_MAX); }
  // Everything up to and including `time`, for a caller who knows that no older record is to come.
  Result<Batch> take_until(uint64_t time);

 private:
  void extend(size_t size, uint64_t first_time, uint64_t last_time, const std::shared_ptr<const Storage>& storage,
              uint64_t offset) {
    if (open_storage_ != storage.get() || offset != open_end_ || first_time < blocks_.back().last_time ||
        blocks_.back().size + size > SampleRun::usual_size) [[unlikely]] {
      open_block(first_time, storage, offset);
    }
    blocks_.back().size += size;
    blocks_.back().last_time = last_time;
    open_end_ += size;
    position_ += size;
    latest_ = std::max(latest_, last_time);
  }
  void open_block(uint64_t time, const std::shared_ptr<const Storage>& storage, uint64_t offset);
  void keep_side_band(Record record, uint64_t time);

  struct KeptRecord {
    RecordOrder order;
    size_t offset;
  };
  Result<> split_block(Block& block, uint64_t time, std::vector<Block>& later) const;
  void take_side_band(uint64_t time, Batch& batch);

  const EventTable& events_;
  std::vector<Block> blocks_;
  const Storage* open_storage_ = nullptr;
  uint64_t open_end_ = 0;
  std::vector<KeptRecord> side_band_;
  Bytes side_band_bytes_;
  uint64_t position_ = 0;
  uint64_t taken_position_ = 0;
  uint64_t latest_ = 0;
  uint64_t latest_of_last_round_ = 0;
  uint64_t settled_ = 0;
};

}  // namespace sonde::perfdata
