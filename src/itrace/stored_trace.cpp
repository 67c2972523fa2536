#include "itrace/stored_trace.h"

#include <unistd.h>

namespace sonde::itrace {

bool has_trace(const perfdata::Metadata& metadata) {
  const auto is_traced = [&](const perfdata::PmuMapping& pmu) {
    return perfdata::is_trace_pmu(pmu.name) &&
           std::ranges::any_of(metadata.events.all(), [&](const auto& event) { return event.attr.type == pmu.type; });
  };
  // A recorder that was killed has left no features, and then any PMU may be that of a trace.
  const auto may_trace = [](const auto& event) {
    return event.attr.type > perfdata::event_type::breakpoint && !event.attr.freq;
  };
  if (!metadata.is_pipe && metadata.features.sections().empty())
    return std::ranges::any_of(metadata.events.all(), may_trace);
  return metadata.features.has(perfdata::Feature::auxtrace) ||
         std::ranges::any_of(metadata.features.pmu_mappings(), is_traced);
}

uint64_t TraceClock::nanoseconds(uint64_t ticks) const {
  ticks = cycles + ((ticks - cycles) & mask);
  const uint64_t whole = ticks >> shift, part = ticks - (whole << shift);
  return zero + whole * multiplier + (part * multiplier >> shift);
}

Result<std::unique_ptr<StoredTrace>> StoredTrace::read(const std::string& path, resolve::RecordingOptions options,
                                                       Notes& notes) {
  auto trace = std::make_unique<StoredTrace>();
  options.reading.observer = std::bind_front(&StoredTrace::observe, trace.get());
  trace->recording_ = SONDE_TRY(resolve::Recording::open(path, options, notes));
  const perfdata::Metadata& metadata = trace->recording_->metadata();
  if (metadata.stored_files.size() != 1 || metadata.features.byte_order() != ByteOrder::native)
    return fail({}, "it is not one file in this machine's byte order", "save it to a file first, and give that to -i");
  trace->file_ = SONDE_TRY(open_regular_file(metadata.stored_files.front()));
  trace->file_size_ = ::lseek(trace->file_.get(), 0, SEEK_END);
  SONDE_TRY(trace->recording_->run({}));
  for (const resolve::Task& task : trace->recording_->machine().tasks()) trace->pids_[task.tid] = task.pid;
  trace->sort_stretches();
  return trace;
}

void StoredTrace::sort_stretches() {
  std::map<std::pair<uint32_t, int32_t>, TraceQueue*> by_owner;
  for (auto& [index, queue] : queues_)
    by_owner[{queue.cpu, queue.cpu == perfdata::no_cpu ? queue.tid : perfdata::no_task}] = &queue;
  for (const TraceQueue::Stretch& stretch : std::exchange(stretches_, {})) {
    auto owner = by_owner.find({stretch.origin.cpu, perfdata::no_task});
    if (owner == by_owner.end()) owner = by_owner.find({perfdata::no_cpu, stretch.origin.tid});
    if (owner != by_owner.end() && stretch.size > 0) owner->second->stretches.push_back(stretch);
  }
}

void StoredTrace::observe(perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata) {
  ByteReader body(record.body());
  const auto word = [&] { return body.read<uint64_t>(); };
  if (record.type() == perfdata::RecordType::auxtrace_info) {
    kind_ = static_cast<Kind>(word());
    for (settings_.clear(); body.remaining() >= sizeof(uint64_t);) settings_.push_back(word());
  } else if (record.type() == perfdata::RecordType::time_conv) {
    clock_ = {word() % 64, word(), word()};
    const uint64_t cycles = word(), mask = word();
    const bool is_short = (word() >> 8 & 0xff) != 0;
    if (is_short) std::tie(clock_.cycles, clock_.mask) = std::pair(cycles, mask);
  } else if (record.type() == perfdata::RecordType::auxtrace) {
    const TraceQueue::Piece piece{offset + record.size(), word(), word(), word()};
    if (offset < pieces_end_) return;  // A trace is never within a compressed record.
    pieces_end_ = piece.file_offset + std::min(piece.size, UINT64_MAX / 2);
    TraceQueue& queue = queues_[body.read<uint32_t>()];
    queue.tid = body.read<int32_t>();
    queue.cpu = body.read<uint32_t>();
    queue.pieces.push_back(piece);
  } else if (is_from_kernel(record.type()) && metadata.events.size() > 0) {
    note_running(record, metadata);
  }
}

void StoredTrace::note_running(perfdata::Record record, const perfdata::Metadata& metadata) {
  const uint32_t event = metadata.events.index_of(record);
  if (event == perfdata::EventTable::unknown) return;
  const perfdata::SampleLayout& layout = metadata.events.layout(event);
  last_time_ = std::max(last_time_, layout.time_of(record));
  if (record.type() == perfdata::RecordType::sample) return;
  const perfdata::Origin origin = layout.origin_of(record);
  if (record.type() == perfdata::RecordType::itrace_start) {
    ByteReader body(record.body());
    running_[origin.cpu][origin.time] = {body.read<int32_t>(), body.read<int32_t>()};
  }
  if (record.type() == perfdata::RecordType::aux_output_hw_id)
    hardware_ids_[origin.cpu] = ByteReader(record.body()).read<uint64_t>();
  if (const auto stretch = perfdata::decode_trace_stretch(record)) {
    stretches_.push_back({*stretch, origin});
    if (stretch->is_cut()) cuts_.insert(stretch->position + stretch->size);
  }
  const auto decoded = decode_side_band(record, layout);
  const auto* change = decoded ? std::get_if<perfdata::SwitchRecord>(&*decoded) : nullptr;
  if (change && !change->is_out) running_[origin.cpu][origin.time] = {origin.pid, origin.tid};
  if (change && change->is_out && change->is_cpu_wide)
    running_[origin.cpu][origin.time] = {change->other_pid, change->other_tid};
}

Bytes StoredTrace::read_stretch(const TraceQueue& queue, size_t& next) const {
  Bytes bytes;
  for (bool goes_on = true; goes_on && next < queue.pieces.size();) {
    const TraceQueue::Piece& piece = queue.pieces[next++];
    // A piece is padded in the file, and only the place of the next shows by how much.
    const uint64_t step = next < queue.pieces.size() ? queue.pieces[next].position - piece.position : UINT64_MAX;
    const bool is_followed = step <= piece.size && piece.size - step < sizeof(uint64_t);
    goes_on = is_followed && !cuts_.contains(piece.position + step);
    append_from_file(piece.file_offset, is_followed ? step : piece.size, bytes);
  }
  return bytes;
}

Bytes StoredTrace::read_piece(const TraceQueue::Piece& piece) const {
  Bytes bytes;
  append_from_file(piece.file_offset, piece.size, bytes);
  return bytes;
}

Bytes StoredTrace::read_range(const TraceQueue& queue, uint64_t position, uint64_t size) const {
  const auto later = std::ranges::upper_bound(queue.pieces, position, {}, &TraceQueue::Piece::position);
  if (later == queue.pieces.begin()) return {};
  const TraceQueue::Piece& piece = *std::prev(later);
  const uint64_t skipped = std::min(position - piece.position, piece.size);
  Bytes bytes;
  append_from_file(piece.file_offset + skipped, std::min(size, piece.size - skipped), bytes);
  return bytes;
}

void StoredTrace::append_from_file(uint64_t offset, uint64_t size, Bytes& out) const {
  const size_t start = out.size();
  out.resize(start + std::min(size, file_size_ - std::min(file_size_, offset)));
  out.resize(start + read_fully_at(file_.get(), std::span(out).subspan(start), offset).value_or(0));
}

std::optional<uint64_t> StoredTrace::hardware_id(uint32_t cpu) const {
  return hardware_ids_.contains(cpu) ? std::optional(hardware_ids_.at(cpu)) : std::nullopt;
}

TracedThread StoredTrace::thread_at(const TraceQueue& queue, uint64_t time) const {
  const auto changes = queue.cpu == perfdata::no_cpu ? running_.end() : running_.find(queue.cpu);
  if (changes == running_.end()) return thread_numbered(queue.tid);
  const auto later = changes->second.upper_bound(time);
  return later == changes->second.begin() ? thread_numbered(queue.tid) : std::prev(later)->second;
}

TracedThread StoredTrace::thread_numbered(int32_t tid) const {
  return {pids_.contains(tid) ? pids_.at(tid) : tid, tid};
}

}  // namespace sonde::itrace
