#include "capture/files/file_sink.h"

#include "perfdata/trace_stretch.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {

FileSink::FileSink(perfdata::Writer writer, std::vector<perfdata::Event> events)
    : writer_(std::move(writer)), events_(std::move(events)), samples_(events_.size()) {}

Result<> FileSink::write(const stream::Chunk& chunk) {
  const std::byte* unwritten = chunk->data();
  Bytes annotations;
  for (ByteSpan rest = *chunk; const auto record = perfdata::first_record(rest); rest = rest.subspan(record->size())) {
    record->type() == perfdata::RecordType::sample ? note_sample(*record, annotations)
                                                   : note_side_band(*record, annotations);
    if (annotations.empty()) continue;
    SONDE_TRY(writer_.write({std::exchange(unwritten, rest.data()), rest.data()}));
    SONDE_TRY(writer_.write(std::exchange(annotations, {})));
  }
  return writer_.write({unwritten, chunk->data() + chunk->size()});
}

Result<> FileSink::end_round(double) {
  sampled_files_.end_round();
  return writer_.end_round();
}

Result<> FileSink::close(std::span<const perfdata::BuildIdEntry> build_ids) {
  perfdata::Features& features = writer_.features();
  if (!build_ids.empty()) features.set_build_ids(build_ids);
  if (stats_.sample_time.last != 0) features.set_sample_time(stats_.sample_time);
  return writer_.finish();
}

void FileSink::note_sample(perfdata::Record record, Bytes& annotations) {
  ++stats_.samples;
  const uint32_t index = events_.index_of(record);
  if (index == perfdata::EventTable::unknown || !events_.layout(index).decode(record, samples_[index])) return;
  const perfdata::Sample& sample = samples_[index];
  const uint64_t start = perfdata::is_wait_event(events_[index]) ? perfdata::wait_start(sample) : sample.time;
  stats_.sample_time = {std::min(stats_.sample_time.first, start), std::max(stats_.sample_time.last, sample.time)};
  sampled_files_.add_sample(sample);
  if (scripts_) scripts_->add(sample, annotations, [this](const auto& mmap) { sampled_files_.add_mapping(mmap); });
}

void FileSink::note_side_band(perfdata::Record record, Bytes& annotations) {
  if (record.type() == perfdata::RecordType::throttle) ++stats_.throttles;
  if (const auto stretch = perfdata::decode_trace_stretch(record)) stats_.trace_losses += stretch->is_cut();
  const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
  if (!decoded) return;
  if (const auto* mmap = std::get_if<perfdata::MmapRecord>(&*decoded)) {
    sampled_files_.add_mapping(*mmap);
    if (annotator_) annotator_(*mmap, events_.time_of(record), annotations);
  }
  // perf forgets a process's mappings when its id is used again.
  if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded); task && scripts_ && task->pid == task->tid)
    scripts_->forget_process(task->pid);
  if (const auto* lost = std::get_if<perfdata::LostRecord>(&*decoded)) {
    (lost->samples_only ? stats_.lost_samples : stats_.lost_records) += lost->count;
  }
}

}  // namespace sonde::capture
