#include "perfdata/reading/sample_decoder.h"

namespace sonde::perfdata {

std::span<const HeapLedger::Part> SampleDecoder::parts_of(const OrderedRecord& record) {
  const Sample& sample = samples_[record.event];
  const Attr& attr = events_.layout(record.event).attr();
  parts_.clear();
  if (heap_ && heap_->hides(record.event)) return {};
  if (heap_ && heap_->events().has(record.event)) {
    heap_->list_parts(record, sample.period, parts_);
  } else if (!attr.samples(sample_field::read)) {
    parts_.push_back({record.event, sample.period});
  } else {
    for (size_t i = 0; i < sample.counters.size(); ++i) {
      const Counter counter = sample.counters[i];
      const size_t event = attr.read_format & read_field::id ? events_.index_of_id(counter.id) : record.event + i;
      if (counter.value != 0 && event < samples_.size())
        parts_.push_back({static_cast<uint32_t>(event), counter.value});
    }
  }
  return parts_;
}

}  // namespace sonde::perfdata
