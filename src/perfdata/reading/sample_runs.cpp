#include "perfdata/reading/sample_runs.h"

#include "base/byte_writer.h"

namespace sonde::perfdata {

SampleRuns::SampleRuns(const EventTable& events, std::unique_ptr<const Index> index,
                       std::vector<uint64_t>& samples_by_event)
    : events_(events), index_(std::move(index)), samples_by_event_(samples_by_event), found_by_event_(events.size()) {
  load_table();
}

void SampleRuns::load_table() {
  const ByteSpan table = index_ ? index_->find(table_number_) : ByteSpan();
  const size_t count_bytes = events_.size() * sizeof(uint64_t);
  if (table.size() < count_bytes + sizeof(SampleRun)) return;
  recalled_ = {reinterpret_cast<const SampleRun*>(table.data()), (table.size() - count_bytes) / sizeof(SampleRun)};
  const Packed<uint64_t> counts(table.last(count_bytes));
  for (size_t event = 0; event < counts.size(); ++event) samples_by_event_[event] += counts[event];
  table_number_ = recalled_.back().offset + recalled_.back().size;
}

std::optional<SampleRun> SampleRuns::recall(uint64_t offset) {
  if (recalled_.empty() || recalled_.front().offset != offset) return std::nullopt;
  const SampleRun run = recalled_.front();
  recalled_ = recalled_.subspan(1);
  if (recalled_.empty()) load_table();
  return run;
}

std::optional<SampleRun> SampleRuns::find(ByteSpan bytes, uint64_t offset) {
  if (!recalled_.empty()) bytes = bytes.first(std::min<uint64_t>(bytes.size(), recalled_.front().offset - offset));
  SampleRun run{offset};
  counts_.clear();
  while (const size_t size = run.size < SampleRun::usual_size ? first_record_size(bytes.subspan(run.size)) : 0) {
    const Record record(bytes.data() + run.size);
    if (record.type() != RecordType::sample) break;
    const uint32_t event = events_.index_of(record);
    const uint64_t time = events_.time_of(record, event);
    if (event == EventTable::unknown || time == UINT64_MAX || time < run.last_time) break;
    if (run.samples == 0) run.first_time = time;
    if (run.first_time == 0 && time != 0) break;
    if (counts_.empty() || counts_.back().event != event) counts_.push_back({event, 0});
    ++counts_.back().samples;
    ++run.samples;
    run.size += size;
    run.last_time = time;
  }
  if (run.samples == 0) return std::nullopt;
  for (const auto [event, samples] : counts_) samples_by_event_[event] += samples;
  if (index_ && recalled_.empty()) note(run);
  return run;
}

void SampleRuns::note(const SampleRun& run) {
  constexpr size_t worth_keeping = 2048, runs_in_table = 8192;
  if (run.size < worth_keeping) return;
  found_.push_back(run);
  for (const auto [event, samples] : counts_) found_by_event_[event] += samples;
  if (found_.size() == runs_in_table) keep_found();
}

void SampleRuns::keep_found() {
  if (found_.empty()) return;
  Bytes table;
  ByteWriter writer(table);
  writer.append(std::as_bytes(std::span(found_)));
  writer.append(std::as_bytes(std::span(found_by_event_)));
  index_->keep(std::exchange(table_number_, found_.back().offset + found_.back().size), table);
  found_.clear();
  std::ranges::fill(found_by_event_, 0);
}

}  // namespace sonde::perfdata
