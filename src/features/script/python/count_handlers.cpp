#include "features/script/python/count_handlers.h"

#include "base/byte_reader.h"

namespace sonde::features::python {

void CountHandlers::take(perfdata::Record record) {
  constexpr size_t name_size = 16;
  ByteReader reader(record.body());
  if (record.type() == perfdata::RecordType::thread_map) {
    threads_.clear();
    for (auto left = reader.read<uint64_t>(); left > 0 && reader.ok(); --left, reader.take(name_size))
      threads_.push_back(static_cast<int32_t>(reader.read<int64_t>()));
  } else if (record.type() == perfdata::RecordType::stat) {
    const Count count{events_.index_of_id(reader.read<uint64_t>()),
                      reader.read<int32_t>(),
                      reader.read<uint32_t>(),
                      reader.read<uint64_t>(),
                      reader.read<uint64_t>(),
                      reader.read<uint64_t>()};
    if (reader.ok() && count.event < events_.size()) counts_.push_back(count);
  } else if (record.type() == perfdata::RecordType::stat_round) {
    reader.read<uint64_t>();  // Whether it is the last.
    end_round(reader.read<uint64_t>());
  }
}

void CountHandlers::end_round(uint64_t time) {
  for (const Count& count : std::exchange(counts_, {})) {
    std::string name = "stat__" + events_[count.event].name;
    std::ranges::replace(name, ':', '_');
    const int32_t thread = count.thread < threads_.size() ? threads_[count.thread] : -1;
    if (const Ref handler = handlers_.find(value(name)))
      handlers_.call(handler, tuple(count.cpu, thread, time, count.value, count.enabled, count.running));
  }
  handlers_.call_if_defined("stat__interval", time);
}

}  // namespace sonde::features::python
