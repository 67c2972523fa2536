#include "command/injection.h"

#include <sys/mman.h>

#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/binaries/keeping_stage.h"
#include "capture/files/file_sink.h"
#include "capture/jit/jit_injecting_stage.h"
#include "cli/progress.h"
#include "command/address_hider.h"
#include "command/result_file.h"
#include "command/sleep_merger.h"
#include "command/typed_command.h"
#include "itrace/trace_samples.h"
#include "perfdata/writing/header_encoding.h"
#include "resolve/unwinding/chain_rewriter.h"
#include "text/record_text.h"

namespace sonde::command {
namespace {

// The recorder's own records that are copied as they are. The writer makes the others anew.
bool is_copied_unchanged(perfdata::RecordType type) {
  using enum perfdata::RecordType;
  constexpr std::array remade = {attr,    event_type, tracing_data, build_id,      finished_round,
                                 feature, compressed, compressed2,  auxtrace_info, auxtrace};
  return !is_from_kernel(type) && !record_type_name(type).empty() && std::ranges::count(remade, type) == 0;
}

Bytes without_command_lines(ByteSpan records) {
  Bytes rest;
  perfdata::for_each_record(records, [&](perfdata::Record record) {
    if (!perfdata::decode_command_line(record)) ByteWriter(rest).append(record.bytes());
  });
  return rest;
}

class Injection {
 public:
  Injection(const InjectOptions& options, Context& context) : options_(options), context_(context) {}

  Result<> run() {
    SONDE_TRY(open_input());
    SONDE_TRY(check_is_no_input(options_.output + ".old", options_.input.files()));
    perfdata::OutputFile file = SONDE_TRY(perfdata::OutputFile::create(options_.output));
    SONDE_TRY(connect_stages(file));
    SONDE_TRY(copy_batches());
    SONDE_TRY(close_output());
    SONDE_TRY(
        file.commit(context_.notes));  // Last, so that a failure costs nothing, and the output may replace the input.
    if (const auto line = rewriter_ ? resolve::describe_truncation(rewriter_->stats()) : std::nullopt) {
      context_.notes.note(*line);
    }
    if (options_.trace) options_.trace->explain_gaps(context_.notes);
    if (hider_ && hider_->dropped_samples() > 0) {
      context_.notes.warn({counted(hider_->dropped_samples(), "sample") + " had to be left out",
                           "physical addresses cannot be moved", "record without --phys-data"});
    }
    if (jit_) context_.notes.note(fmt::format("wrote {} of generated code", counted(jit_->files_written(), "file")));
    return {};
  }

 private:
  const perfdata::Metadata& metadata() const { return reader_->metadata(); }
  bool adds_build_ids() const { return options_.build_ids || options_.all_build_ids || options_.ids_in_mappings; }
  Failure cannot_copy(std::string why, std::string remedy) const {
    return fail(fmt::format("cannot rewrite '{}'", options_.input.path()), std::move(why), std::move(remedy));
  }

  Result<> open_input() {
    perfdata::ReadOptions reading = options_.input.recording.reading;
    reading.samples_as_stored = true;
    reading.observer = [this](perfdata::Record record, uint64_t, const perfdata::Metadata&) {
      const bool may_hold_address = record.type() == perfdata::RecordType::bpf_metadata;
      if (is_copied_unchanged(record.type()) && !(may_hold_address && options_.hides_addresses))
        ByteWriter(unchanged_).append(record.bytes());
    };
    reader_.emplace(SONDE_TRY(perfdata::Reader::open(options_.input.path(), context_.notes, std::move(reading))));
    machine_.emplace(store_.emplace(resolve::search_options_for(metadata(), options_.input.recording), context_.notes));
    if (metadata().features.byte_order() != ByteOrder::native) {
      return cannot_copy("it has another byte order than this machine", "report and script read it as it is");
    }
    const auto has_copies = [](const perfdata::Event& event) { return resolve::copies_stacks(event.attr); };
    if (options_.convert_chains && std::ranges::none_of(metadata().events.all(), has_copies)) {
      return cannot_copy("it has no copies of stacks to convert", "only recordings made with --call-graph dwarf have");
    }
    converts_chains_ = options_.convert_chains ||
                       (options_.hides_addresses && std::ranges::any_of(metadata().events.all(), has_copies));
    if (options_.trace && (converts_chains_ || options_.hides_addresses))
      return fail_usage("--itrace needs a run of its own");
    if (options_.hides_addresses && options_.jit) return fail_usage("-j and --aslr need a run each");
    if (options_.merges_sleeps && converts_chains_) return fail_usage("-s and --convert-callchain need a run each");
    if (options_.merges_sleeps) sleeps_ = SONDE_TRY(SleepMerger::make(metadata(), context_.notes));
    return {};
  }

  Result<> connect_stages(const perfdata::OutputFile& file) {
    std::vector<perfdata::Event> events = metadata().events.all();
    if (converts_chains_) {
      for (perfdata::Event& event : events) event.attr = resolve::unwound_attr(event.attr);
    }
    for (perfdata::Event& event : events) {
      if (options_.ids_in_mappings && event.attr.mmap) event.attr.build_id = 1;
    }
    perfdata::Features features = metadata().features;
    machine_->learn(features);
    if (options_.trace) {
      add_trace_events(events);
      features.erase(perfdata::Feature::auxtrace);
    }
    events_ = unhidden_events_ = perfdata::EventTable(events);
    if (options_.hides_addresses) {
      hider_ = SONDE_TRY(AddressHider::make(events_, *machine_));
      events_ = hider_->events();
      events = events_.all();
      features.erase(perfdata::Feature::bpf_program_info);
    }
    features.erase(perfdata::Feature::directory_format);
    if (options_.drops_arguments && features.has(perfdata::Feature::command_line)) {
      features.set_command_line(TypedCommand(context_.catalog, features.command_line(), false).words());
    }
    entrance_ = &file_sink_.emplace(SONDE_TRY(perfdata::Writer::start(file, events, std::move(features))), events);
    // Whoever reads the decoded trace from a pipe needs them before its samples.
    if (options_.trace && file.is_pipe()) ByteWriter(unchanged_).append(perfdata::encode_pipe_end(metadata().features));
    if (adds_build_ids()) entrance_ = &keeping_.emplace(events_, binaries_, nullptr, *entrance_);
    if (options_.jit) {
      entrance_ = &jit_.emplace(events_, std::bind_front(&Injection::open_dump, this), context_.notes, *entrance_);
    }
    if (converts_chains_) {
      if (!machine_->unwind_cpu()) return cannot_copy("the stacks of its CPU architecture cannot be unwound", {});
      rewriter_.emplace(*machine_, metadata().events, unhidden_events_, WorkerPool::default_size());
    }
    return {};
  }

  // The event of the trace stays, as other records may be its, but it no longer announces a trace.
  void add_trace_events(std::vector<perfdata::Event>& events) const {
    for (perfdata::Event& event : events) {
      if (event.attr.type != options_.trace->pmu_type()) continue;
      event.attr.type = perfdata::event_type::software;
      event.attr.config = perfdata::software_event::dummy;
      event.name = "dummy";
    }
    events.insert(events.end(), options_.trace->events().begin(), options_.trace->events().end());
  }

  Result<std::shared_ptr<const image::JitDump>> open_dump(const perfdata::MmapRecord& mmap,
                                                          const perfdata::RuntimeNote& note) {
    store::RecordedJitFile dump{
        mmap.pid, std::string(mmap.path), {}, {note.own_pid, note.is_foreign, note.born, note.copy_id}};
    for (const perfdata::BuildIdEntry& entry : metadata().features.build_ids()) {
      if (entry.path == store::kept_jit_name(mmap.pid, true)) dump.listed_as = entry.build_id;
    }
    return std::static_pointer_cast<const image::JitDump>(SONDE_TRY(store_->open_jit_dump(dump)));
  }

  Result<> copy_batches() {
    std::optional<cli::Progress> progress;
    if (options_.shows_progress) progress.emplace(context_.notes, "rewriting");
    while (const auto batch = SONDE_TRY(reader_->next_batch())) {
      if (!options_.trace && reader_->counts().by_type.contains(perfdata::RecordType::auxtrace_info)) {
        return cannot_copy("it holds a hardware trace, which would be lost",
                           "add --itrace, which turns it into samples");
      }
      SONDE_TRY(file_sink_->writer().write(std::exchange(unchanged_, {})));
      if (rewriter_ || hider_) machine_->apply(*batch, metadata().events);
      SONDE_TRY(rewriter_ ? convert_batch(*batch) : copy_batch(*batch));
      if (progress) progress->update(reader_->bytes_read(), reader_->total_bytes());
    }
    Bytes last;
    SONDE_TRY(add_traced_before(UINT64_MAX, last));
    if (!last.empty()) SONDE_TRY(emit(std::move(last)));
    return entrance_->finish();
  }

  Result<> convert_batch(const perfdata::Batch& batch) {
    return rewriter_->rewrite(batch, resolve::ChainRewriter::Effort::unwind, std::bind_front(&Injection::emit, this));
  }

  Result<> copy_batch(const perfdata::Batch& batch) {
    constexpr size_t window_bytes = 4 << 20;
    perfdata::WindowReader reader;
    for (const perfdata::Window& window : batch.ordered_windows(window_bytes)) {
      Bytes records;
      for (const perfdata::OrderedRecord& ordered : SONDE_TRY(reader.read(window, unhidden_events_))) {
        SONDE_TRY(add_traced_before(ordered.order.time, records));
        if (options_.keeps_sample && ordered.record.type() == perfdata::RecordType::sample &&
            !options_.keeps_sample(ordered.record))
          continue;
        if (sleeps_ && sleeps_->take(ordered, records)) continue;
        records.insert(records.end(), ordered.record.bytes().begin(), ordered.record.bytes().end());
      }
      SONDE_TRY(emit(std::move(records)));
    }
    return {};
  }

  Result<> add_traced_before(uint64_t time, Bytes& records) {
    constexpr size_t round_bytes = 1 << 20;
    while (options_.trace && options_.trace->has_any_before(time)) {
      ByteWriter(records).append(options_.trace->take_some_before(time));
      if (records.size() >= round_bytes) SONDE_TRY(emit(std::exchange(records, {})));
    }
    return {};
  }

  // The records are in order, so a round may end anywhere, and short rounds save readers memory.
  Result<> emit(Bytes records) {
    if (hider_) records = SONDE_TRY(hider_->hide(records));
    if (options_.ids_in_mappings) records = with_known_build_ids(records);
    if (options_.drops_arguments) records = without_command_lines(records);
    SONDE_TRY(entrance_->write(std::make_shared<const Bytes>(std::move(records))));
    return entrance_->end_round(0);
  }

  std::vector<perfdata::BuildIdEntry> listed_build_ids() const {
    std::vector<perfdata::BuildIdEntry> entries = metadata().features.build_ids();
    std::erase_if(entries, [this](const auto& entry) {
      return std::ranges::count(options_.known_build_ids, entry.path, &perfdata::BuildIdEntry::path) > 0;
    });
    entries.insert(entries.end(), options_.known_build_ids.begin(), options_.known_build_ids.end());
    return entries;
  }

  // The files of the other mappings are read by the next stage.
  Bytes with_known_build_ids(ByteSpan records) {
    // A pipe adds to its list as it goes.
    const size_t listed_bytes = metadata().features.bytes(perfdata::Feature::build_id).size();
    if (std::exchange(listed_bytes_, listed_bytes) != listed_bytes) {
      for (const perfdata::BuildIdEntry& entry : listed_build_ids()) known_ids_[entry.path] = entry.build_id;
    }
    Bytes changed;
    perfdata::for_each_record(records, [&](perfdata::Record record) {
      const perfdata::SampleLayout& layout = text::layout_of(record, events_);
      auto decoded = perfdata::decode_side_band(record, layout);
      auto* mmap = decoded ? std::get_if<perfdata::MmapRecord>(&*decoded) : nullptr;
      const auto known = mmap && mmap->build_id.empty() ? known_ids_.find(mmap->path) : known_ids_.end();
      if (known == known_ids_.end()) return ByteWriter(changed).append(record.bytes());
      if (!std::exchange(mmap->has_details, true)) mmap->protection = mmap->is_data ? PROT_READ : PROT_READ | PROT_EXEC;
      mmap->build_id = known->second;
      perfdata::encode_side_band(*mmap, layout.origin_of(record), layout, changed);
    });
    return changed;
  }

  Result<> close_output() {
    std::vector<perfdata::BuildIdEntry> entries = listed_build_ids();
    if (!keeping_) return file_sink_->close(entries);

    using Which = capture::SampledFiles::Which;
    std::vector<perfdata::BuildIdEntry> found =
        file_sink_->sampled_files().files(options_.all_build_ids ? Which::all : Which::sampled);
    // What the recorder listed stands: the file at that path may have changed since.
    std::set<std::string_view> listed;
    for (const perfdata::BuildIdEntry& entry : entries) listed.insert(entry.path);
    std::erase_if(found, [&](const auto& file) { return listed.contains(file.path); });
    keep_copies(found);
    const size_t wanted = std::ranges::count_if(found, [](const auto& file) { return file.path.starts_with('/'); });
    keeping_->complete_build_ids(found);
    const size_t missing =
        wanted - std::ranges::count_if(found, [](const auto& file) { return file.path.starts_with('/'); });
    if (missing > 0) {
      context_.notes.note(
          fmt::format("no build id for {} that lacks one, is gone or was replaced", counted(missing, "file")));
    }
    entries.insert(entries.end(), found.begin(), found.end());
    return file_sink_->close(entries);
  }

  void keep_copies(std::span<const perfdata::BuildIdEntry> files) const {
    const store::BuildIdCache cache(context_.buildid_dir);
    for (const capture::BinaryKeeper::Binary& binary : binaries_.find(files)) {
      const Result<> kept = binary->build_id.empty() ? Result<>() : binary->copy_to(cache);
      if (!kept) return context_.notes.warn(kept.error());
    }
  }

  const InjectOptions& options_;
  Context& context_;
  Bytes unchanged_;
  std::map<std::string, BuildId, std::less<>> known_ids_;  // By path.
  size_t listed_bytes_ = SIZE_MAX;
  std::optional<perfdata::Reader> reader_;
  perfdata::EventTable events_;  // Of the output.
  perfdata::EventTable unhidden_events_;
  bool converts_chains_ = false;
  std::optional<store::ImageStore> store_;
  std::optional<resolve::Machine> machine_;
  std::optional<resolve::ChainRewriter> rewriter_;
  std::optional<SleepMerger> sleeps_;
  std::unique_ptr<AddressHider> hider_;
  capture::BinaryKeeper binaries_;
  std::optional<capture::FileSink> file_sink_;
  std::optional<capture::KeepingStage> keeping_;
  std::optional<capture::JitInjectingStage> jit_;
  stream::RecordSink* entrance_ = nullptr;
};

}  // namespace

Result<> run_injection(const InjectOptions& options, Context& context) { return Injection(options, context).run(); }

}  // namespace sonde::command
