#include "itrace/decoder.h"

namespace sonde::itrace {

SampleWriter::SampleWriter(const perfdata::EventTable& recorded, const perfdata::Attr& traced, uint64_t skipped)
    : recorded_(recorded), traced_(traced), to_skip_(skipped) {}

size_t SampleWriter::add_event(perfdata::Attr attr, std::string name) {
  namespace field = perfdata::sample_field;
  attr.sample_type |= field::identifier | field::ip | field::tid | field::period;
  attr.sample_type |= traced_.sample_type & (field::time | field::cpu);
  attr.read_format = traced_.read_format;
  attr.sample_id_all = traced_.sample_id_all;
  attr.exclude_user = traced_.exclude_user;
  attr.exclude_kernel = traced_.exclude_kernel;
  attr.exclude_hv = traced_.exclude_hv;
  attr.exclude_guest = traced_.exclude_guest;
  attr.size = smallest_attr_size(attr);
  while (recorded_.index_of_id(++last_id_) != perfdata::EventTable::unknown) {
  }
  events_.push_back({attr, name.empty() ? perfdata::name_from_attr(attr) : std::move(name), {last_id_}});
  layouts_.emplace_back(attr);
  return events_.size() - 1;
}

void SampleWriter::write(size_t event, perfdata::Sample& sample) {
  if (to_skip_ > 0) return void(--to_skip_);
  sample.id = events_[event].ids.front();
  layouts_[event].encode(sample, records_);
}

}  // namespace sonde::itrace
