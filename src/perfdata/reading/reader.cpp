// The cursor that runs ahead: it walks the records once, in stored order, and notes where each one can be found again.
#include "perfdata/reading/reader.h"

#include <fmt/format.h>

#include "base/archives/bundle.h"
#include "base/text.h"
#include "perfdata/extension_record.h"
#include "perfdata/reading/byte_swap.h"
#include "perfdata/reading/decompressor.h"
#include "perfdata/reading/open_recording.h"
#include "perfdata/reading/resync.h"
#include "perfdata/reading/sequencer.h"
#include "perfdata/reading/spool.h"
#include "perfdata/writing/sample_rewriter.h"

namespace sonde::perfdata {

class Reader::State {
 public:
  State(OpenedRecording recording, Notes& notes, ReadOptions options)
      : metadata(std::move(recording.metadata)),
        total_bytes(recording.total_bytes),
        sources_(std::move(recording.sources)),
        notes_(notes),
        options_(std::move(options)),
        // Each file of a --threads directory covers the whole time, so no part of it is settled before the last is
        // read.
        has_rounds_(sources_.size() == 1),
        describing_(metadata.is_pipe) {}

  Result<> start() {
    const std::string name = sources_.front().name;
    while (describing_ && !sources_.empty()) SONDE_TRY(step());
    if (describing_ || !metadata.is_pipe) end_description();
    if (metadata.events.size() == 0) return fail("cannot read " + name, "it ends before it describes any event");
    return {};
  }

  Result<std::optional<Batch>> next_batch() {
    if (finished_) return std::nullopt;
    while (!sources_.empty() && !batch_is_due_) SONDE_TRY(step());
    batch_is_due_ = false;
    trimmed_bytes_ = 0;
    uint64_t until = UINT64_MAX;
    if (sources_.empty()) {
      SONDE_TRY(finish());
    } else {
      until =
          std::min(sequencer_.settled_time(), std::max<uint64_t>(rewriter_.oldest_waiting().value_or(until), 1) - 1);
    }
    SONDE_TRY(spool_.flush());
    return SONDE_TRY(sequencer_.take_until(until));
  }

  void leave_out_stack_copies() {
    trims_ = std::ranges::any_of(metadata.events.all(), [](const Event& event) { return copies_stack(event.attr); });
  }

  Metadata metadata;
  RecordCounts counts;
  std::atomic<uint64_t> bytes_read = 0;
  const uint64_t total_bytes;

 private:
  struct SkippedDamage {
    uint64_t first_offset = 0;
    uint64_t bytes = 0;
    uint64_t stretches = 0;
  };

  static bool copies_stack(const Attr& attr) { return attr.samples(sample_field::stack_user); }

  Input& input() const { return *sources_.front().input; }
  ByteOrder byte_order() const { return metadata.features.byte_order(); }

  void end_description() {
    if (std::exchange(describing_, false)) finish_describing(metadata);
    const std::vector<Event>& events = metadata.events.all();
    counts.samples_by_event.resize(events.size());
    counts.lost_samples_by_event.resize(events.size());
    rewrites_ = !options_.samples_as_stored && std::ranges::any_of(events, SampleRewriter::applies_to, &Event::attr);
  }

  // Null unless samples can be used where they lie, as they mostly can.
  SampleRuns* sample_runs() {
    if (runs_) return &*runs_;
    if (describing_ || rewrites_ || options_.observer || byte_order() != ByteOrder::native || !input().storage())
      return nullptr;
    return &runs_.emplace(metadata.events, options_.open_index ? options_.open_index(sources_.front().status) : nullptr,
                          counts.samples_by_event);
  }

  // Takes at least one record, or ends the current source.
  Result<> step() {
    SampleRuns* const runs = sample_runs();
    if (const auto run = runs ? runs->recall(input().offset()) : std::nullopt) return take_run(*run, {});
    ByteSpan bytes = SONDE_TRY(input().peek(sizeof(RecordHeader)));
    if (bytes.empty()) return end_source({});
    if (bytes.size() < sizeof(RecordHeader)) return end_source("it ends inside a record");
    const RecordHeader header = read_record_header(bytes, byte_order());
    const size_t size = header.size;
    if (!could_be_header(header)) {
      return pass_damage(
          fmt::format("no record has the type {} and {} bytes", static_cast<uint32_t>(header.type), size));
    }
    bytes = SONDE_TRY(input().peek(size));
    if (bytes.size() < size) return pass_damage("it ends inside a record");

    const uint64_t offset = input().offset();
    if (const auto run = runs ? runs->find(bytes, offset) : std::nullopt) return take_run(*run, bytes.first(run->size));
    const std::shared_ptr<const Storage> home = byte_order() == ByteOrder::native ? input().storage() : nullptr;
    prefetch_later_records(bytes.data(), size);
    advance(size);  // The bytes stay where they are until the next peek.
    return take(bytes.first(size), home, offset);
  }

  void advance(size_t size) {
    input().advance(size);
    bytes_read.fetch_add(size, std::memory_order_relaxed);
  }

  // Damage costs only its own stretch, unless nothing sound follows it.
  Result<> pass_damage(std::string damage) {
    const uint64_t start = input().offset();
    if (!SONDE_TRY(skip_damage(input(), byte_order()))) return end_source(std::move(damage), start);
    if (skipped_.stretches++ == 0) skipped_.first_offset = start;
    skipped_.bytes += input().offset() - start;
    bytes_read.fetch_add(input().offset() - start, std::memory_order_relaxed);
    return {};
  }

  Result<> end_source(std::string damage, std::optional<uint64_t> offset = std::nullopt) {
    const RecordSource& source = sources_.front();
    if (const SkippedDamage skipped = std::exchange(skipped_, {}); skipped.stretches > 0) {
      notes_.warn({fmt::format("{} is damaged at byte {}", source.name, skipped.first_offset),
                   fmt::format("skipped {} in {}", counted(skipped.bytes, "byte"), counted(skipped.stretches, "place")),
                   "the records before and after are used"});
    }
    if (damage.empty() && decompressor_ && !decompressor_->inflated().empty())
      damage = "it ends inside a compressed record";
    if (!damage.empty() && !source.known_cut) {
      notes_.warn({fmt::format("{} is cut short or damaged at byte {}", source.name, offset.value_or(input().offset())),
                   damage, "every whole record before that is used"});
    }
    if (runs_) runs_->finish();
    runs_.reset();
    sources_.pop_front();
    decompressor_.reset();
    return {};
  }

  // `bytes` are its own, if they have been read.
  Result<> take_run(const SampleRun& run, ByteSpan bytes) {
    counts.by_type[RecordType::sample] += run.samples;
    count_time(run.first_time);
    count_time(run.last_time);
    const std::shared_ptr<const Storage> home = input().storage();
    advance(run.size);
    if (!trims_ || bytes.empty()) {
      sequencer_.add(run, home);
      return {};
    }
    for (size_t taken = 0; const size_t size = first_record_size(bytes.subspan(taken)); taken += size) {
      const Record record(bytes.data() + taken);
      SONDE_TRY(sequence_sample(record, metadata.events.index_of(record), home, run.offset + taken));
    }
    return {};
  }

  void count_time(uint64_t time) {
    if (time - 1 < counts.sample_time.first - 1) counts.sample_time.first = time;  // 0 stands for no time.
    counts.sample_time.last = std::max(counts.sample_time.last, time);
  }

  // `home` holds the record at `offset`, or is null.
  Result<> take(ByteSpan stored, const std::shared_ptr<const Storage>& home, uint64_t offset) {
    Bytes converted;
    if (byte_order() == ByteOrder::swapped) {
      converted.assign(stored.begin(), stored.end());
      swap_record(converted, metadata.events);
    }
    const Record record(converted.empty() ? stored.data() : converted.data());
    if (describing_ && record.type() == RecordType::sample) end_description();
    if (options_.observer) options_.observer(record, offset, metadata);
    ++counts.by_type[record.type()];
    if (record_type_name(record.type()).empty()) return {};
    if (record.type() == RecordType::sample) return take_sample(record, home, offset);
    if (is_timed(record)) return take_side_band(record, home, offset);
    return take_from_recorder(record, stored, offset);
  }

  Result<> take_sample(Record record, const std::shared_ptr<const Storage>& home, uint64_t offset) {
    const uint32_t event = metadata.events.index_of(record);
    if (event >= metadata.events.size()) {
      ++counts.unknown_id;
      return {};
    }
    ++counts.samples_by_event[event];
    count_time(metadata.events.time_of(record, event));
    return sequence_sample(record, event, home, offset);
  }

  Result<> sequence_sample(Record record, uint32_t event, const std::shared_ptr<const Storage>& home, uint64_t offset) {
    const Attr& attr = metadata.events[event].attr;
    if (rewrites_ && SampleRewriter::applies_to(attr)) {
      rewriter_.add_sample(record, event, rewritten_);
    } else if (!trims_ || !copies_stack(attr) || !rewriter_.add_without_stack_copy(record, event, rewritten_)) {
      return sequence(record, home, offset);
    } else {
      trimmed_bytes_ += record.size() - rewritten_.size();
    }
    return sequence_rewritten();
  }

  Result<> take_side_band(Record record, const std::shared_ptr<const Storage>& home, uint64_t offset) {
    const uint32_t event = metadata.events.index_of(record);
    if (metadata.events.size() == 0) return {};
    const RecordType type = record.type();
    if (type == RecordType::event_type) count_extension(record);
    if (type == RecordType::lost || type == RecordType::lost_samples || type == RecordType::callchain_deferred) {
      const SampleLayout& layout = metadata.events.layout(event == EventTable::unknown ? 0 : event);
      const std::optional<SideBand> decoded = decode_side_band(record, layout);
      if (const auto* lost = decoded ? std::get_if<LostRecord>(&*decoded) : nullptr) count_lost(*lost, event);
      if (const auto* chain = decoded ? std::get_if<DeferredChainRecord>(&*decoded) : nullptr) {
        rewriter_.add_chain(layout.origin_of(record), *chain, rewritten_);
        SONDE_TRY(sequence_rewritten());
      }
    }
    return sequence(record, home, offset);
  }

  void count_extension(Record record) {
    if (const auto unsampled = decode_unsampled(record)) counts.unsampled.add(*unsampled);
    counts.has_command_lines |= decode_command_line(record).has_value();
  }

  void count_lost(const LostRecord& lost, uint32_t event) {
    if (!lost.samples_only) {
      counts.lost_records += lost.count;
      ++counts.lost_chunks;
    } else if (event < counts.lost_samples_by_event.size()) {
      counts.lost_samples_by_event[event] += lost.count;
    }
  }

  Result<> take_from_recorder(Record record, ByteSpan stored, uint64_t offset) {
    ByteReader body(record.body());
    switch (record.type()) {
      case RecordType::finished_round:
        end_round();
        return {};
      case RecordType::compressed:
        return inflate(body.rest(), offset);
      case RecordType::compressed2:
        return inflate(body.take(body.read<uint64_t>()), offset);
      case RecordType::auxtrace:
        return take_payload(body.read<uint64_t>(), nullptr);
      case RecordType::tracing_data: {
        Bytes data;
        SONDE_TRY(take_payload(align_up(body.read<uint32_t>(), 8), describing_ ? &data : nullptr));
        if (describing_) metadata.features.set(Feature::tracing_data, std::move(data));
        return {};
      }
      case RecordType::build_id:
        metadata.features.append(Feature::build_id, stored);
        return {};
      default:
        if (describing_) describe_from_record(record, metadata);
        return {};
    }
  }

  void end_round() {
    if (!has_rounds_) return;
    sequencer_.end_round();
    rewriter_.end_round();
    // Someone may be watching the other end of a live pipe.
    batch_is_due_ |= sequencer_.fresh_bytes() + trimmed_bytes_ >= options_.batch_bytes || input().would_wait();
  }

  // Bytes that follow a record and that its size does not cover.
  Result<> take_payload(uint64_t size, Bytes* kept) {
    if (inflating_) return {};
    if (!SONDE_TRY(input().skip(size, kept))) return end_source("it ends inside the data of a trace");
    bytes_read.fetch_add(size, std::memory_order_relaxed);
    return {};
  }

  Result<> inflate(ByteSpan packed, uint64_t offset) {
    if (inflating_) return {};
    if (!decompressor_) decompressor_ = std::make_unique<Decompressor>();
    while (true) {
      const Result<bool> more = decompressor_->step(packed);
      if (!more) return end_source("the compressed record before it is damaged (" + more.error().why + ")");
      if (!*more) return {};
      if (decompressor_->has_expanded_too_far()) {
        return fail("will not read " + sources_.front().name, std::string(expanded_too_far));
      }
      for (ByteSpan bytes; (bytes = decompressor_->inflated()).size() >= sizeof(RecordHeader);) {
        const size_t size = read_record_header(bytes, byte_order()).size;
        if (size < sizeof(RecordHeader)) return end_source("the compressed record before it is damaged");
        if (size > bytes.size()) break;
        decompressor_->advance(size);
        inflating_ = true;
        const Result<> taken = take(bytes.first(size), nullptr, offset);
        inflating_ = false;
        if (!taken) return taken;
      }
    }
  }

  Result<> sequence(Record record, const std::shared_ptr<const Storage>& home, uint64_t offset) {
    const uint64_t time = metadata.events.time_of(record);
    if (home) {
      sequencer_.add(record, time, home, offset);
    } else {
      const Spool::Position place = SONDE_TRY(spool_.keep(record));
      sequencer_.add(record, time, place.storage, place.offset);
    }
    return {};
  }

  Result<> sequence_rewritten() {
    ByteSpan rest = rewritten_;
    while (const auto record = first_record(rest)) {
      SONDE_TRY(sequence(*record, nullptr, 0));
      rest = rest.subspan(record->size());
    }
    rewritten_.clear();
    return {};
  }

  Result<> finish() {
    finished_ = true;
    rewriter_.finish(rewritten_);
    uint64_t unknown_records = 0, unknown_features = 0;
    for (const auto& [type, count] : counts.by_type) unknown_records += record_type_name(type).empty() ? count : 0;
    for (const auto& [feature, bytes] : metadata.features.sections())
      unknown_features += feature >= Feature::first_unknown;
    if (unknown_records) notes_.note("skipped " + counted(unknown_records, "record") + " of unknown types");
    if (unknown_features) notes_.detail("skipped " + counted(unknown_features, "unknown feature section"));
    if (counts.unknown_id) {
      notes_.warn({"skipped " + counted(counts.unknown_id, "sample"), "the recording does not describe their event"});
    }
    return sequence_rewritten();
  }

  std::deque<RecordSource> sources_;
  Notes& notes_;
  ReadOptions options_;
  Sequencer sequencer_{metadata.events};
  SampleRewriter rewriter_{metadata.events};
  Spool spool_{options_.memory_bytes};
  std::optional<SampleRuns> runs_;  // Of the current source.
  std::unique_ptr<Decompressor> decompressor_;
  Bytes rewritten_;
  uint64_t trimmed_bytes_ = 0;  // They count towards a batch, or the workers would wait for most of the file.
  SkippedDamage skipped_;
  const bool has_rounds_;
  bool describing_;  // A pipe, before its first sample.
  bool rewrites_ = false;
  bool trims_ = false;
  bool inflating_ = false;
  bool batch_is_due_ = false;
  bool finished_ = false;
};

Reader::Reader(std::unique_ptr<State> state) : state_(std::move(state)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader::~Reader() = default;

Result<Reader> Reader::open(const std::string& path, Notes& notes, ReadOptions options) {
  OpenedRecording recording = SONDE_TRY(open_recording(path, options.force, notes));
  auto state = std::make_unique<State>(std::move(recording), notes, std::move(options));
  SONDE_TRY(state->start());
  return Reader(std::move(state));
}

const Metadata& Reader::metadata() const { return state_->metadata; }
const RecordCounts& Reader::counts() const { return state_->counts; }
void Reader::leave_out_stack_copies() { state_->leave_out_stack_copies(); }
Result<std::optional<Batch>> Reader::next_batch() { return state_->next_batch(); }
uint64_t Reader::bytes_read() const { return state_->bytes_read; }
uint64_t Reader::total_bytes() const { return state_->total_bytes; }

Result<> Reader::skip_to_end() {
  while (SONDE_TRY(next_batch())) {
  }
  return {};
}

}  // namespace sonde::perfdata
