// The samples that a batch's record stands for. Keep one decoder for each worker.
#pragma once
#include "perfdata/reading/batch.h"

namespace sonde::perfdata {

class SampleDecoder {
 public:
  explicit SampleDecoder(const EventTable& events) : events_(events), samples_(events.size()) {}

  // Calls `visit(event index, const Sample&)`: not at all for another kind of record, and for a sample that reads
  // counters, once for each counter that grew, with the growth as its period.
  template <typename Visit>
  void for_each_sample(const OrderedRecord& record, Visit&& visit) {
    if (record.record.type() != RecordType::sample) return;
    if (record.event >= samples_.size() ||
        !events_.layout(record.event).decode(record.record, samples_[record.event])) {
      ++damaged_;
      return;
    }
    Sample& sample = samples_[record.event];
    const Attr& attr = events_.layout(record.event).attr();
    if (!attr.samples(sample_field::read)) [[likely]]
      return visit(record.event, std::as_const(sample));
    for (size_t i = 0; i < sample.counters.size(); ++i) {
      const Counter counter = sample.counters[i];
      const size_t event = attr.read_format & read_field::id ? events_.index_of_id(counter.id) : record.event + i;
      sample.period = counter.value;
      if (counter.value != 0 && event < samples_.size()) visit(static_cast<uint32_t>(event), std::as_const(sample));
    }
  }

  uint64_t damaged() const { return damaged_; }  // Samples that were shorter than their fields.

 private:
  const EventTable& events_;
  std::vector<Sample> samples_;
  uint64_t damaged_ = 0;
};

}  // namespace sonde::perfdata
