// The samples that a batch's record stands for. Keep one decoder for each worker.
#pragma once
#include "perfdata/reading/heap_ledger.h"

namespace sonde::perfdata {

class SampleDecoder {
 public:
  explicit SampleDecoder(const EventTable& events, const HeapLedger* heap = nullptr)
      : events_(events), heap_(heap), samples_(events.size()) {}

  // Calls `visit(event index, const Sample&)`: not at all for another kind of record, and for a sample that reads
  // counters, once for each counter that grew, with the growth as its period. Allocations come as the ledger says.
  template <typename Visit>
  void for_each_sample(const OrderedRecord& record, Visit&& visit) {
    if (record.record.type() != RecordType::sample) return;
    if (record.event >= samples_.size() ||
        !events_.layout(record.event).decode(record.record, samples_[record.event])) {
      ++damaged_;
      return;
    }
    Sample& sample = samples_[record.event];
    if (!heap_ && !events_.layout(record.event).attr().samples(sample_field::read)) [[likely]]
      return visit(record.event, std::as_const(sample));
    for (const auto [event, period] : parts_of(record)) {
      sample.period = period;
      visit(event, std::as_const(sample));
    }
  }

  uint64_t damaged() const { return damaged_; }  // Samples that were shorter than their fields.

 private:
  std::span<const HeapLedger::Part> parts_of(const OrderedRecord& record);

  const EventTable& events_;
  const HeapLedger* heap_;
  std::vector<Sample> samples_;
  std::vector<HeapLedger::Part> parts_;
  uint64_t damaged_ = 0;
};

}  // namespace sonde::perfdata
