#include "capture/files/file_series.h"

#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/byte_writer.h"
#include "base/file_identity.h"
#include "base/text.h"
#include "capture/binaries/keeping_stage.h"
#include "capture/waits/wait_stage.h"

namespace sonde::capture {

FileSeries::FileSeries(LiveRun& run, const FileOptions& options, perfdata::OutputFile first)
    : run_(run), options_(options), file_(std::move(first)) {
  constexpr uint64_t held_bytes_per_ring = 512 << 10;  // As much as perf's buffers keep.
  max_held_bytes_ = run.options().session.ring_bytes.value_or(held_bytes_per_ring) * run.session().ring_count();
  if (!run.session().traces().empty()) listed_files_ = SampledFiles::Which::all;  // No sample says which were run.
  const bool fills_cache = !options.no_build_ids && !options.no_build_id_cache;
  JitKeeper& jit_files = run.jit_files().emplace(fills_cache);
  if (!fills_cache) return;
  cache_.emplace(CacheFiller::Options{run.host().buildid_dir, options.switching.is_on, listed_files_}, run.binaries(),
                 jit_files, run.runtimes(), run.notes());
}

Result<> FileSeries::start() {
  const TraceSet& traces = run_.session().traces();
  if (!traces.empty() && (options_.switching.is_on || options_.overwrite || options_.max_bytes != 0)) {
    return fail_usage("cannot record this hardware trace", "it needs one whole file",
                      "leave out --switch-output, --overwrite and --max-size");
  }
  full_ = SONDE_TRY(make_event_fd());
  SONDE_TRY(begin_file());
  return sink_->writer().write(traces.description());
}

Result<> FileSeries::begin_file() {
  perfdata::Features header = run_.header();
  header.set_command_line(options_.command_line);
  sink_ = std::make_unique<FileSink>(
      SONDE_TRY(perfdata::Writer::start(*file_, events_.all(), std::move(header), options_.compression_level)),
      events_.all());
  sink_->annotate_with(MappingAnnotator(run_.binaries(), *run_.jit_files(), events_.layout(0)));
  sink_->name_scripts_of(run_.runtimes());
  if (cache_) cache_->begin_file(*file_);
  header_bytes_ = fresh_from_ = sink_->writer().bytes_written();
  room_ = 0;
  return {};
}

Result<> FileSeries::commit() {
  SONDE_TRY(file_->commit(run_.notes()));
  is_committed_ = true;
  return {};
}

void FileSeries::look_for_switch_event(ByteSpan records) {
  bool is_found = false;
  perfdata::for_each_record(records, [&](perfdata::Record record) {
    if (is_found || record.type() != perfdata::RecordType::sample) return;
    const uint32_t event = events_.index_of(record);
    is_found = event < events_.size() && std::ranges::count(options_.switching.events, events_[event].name) > 0;
  });
  if (is_found) request_switch();
}

Result<> FileSeries::write(const stream::Chunk& chunk) {
  if (!options_.switching.events.empty()) look_for_switch_event(*chunk);
  if (!options_.overwrite) {
    if (options_.switching.is_on) snapshot_.apply(*chunk);
    return store(chunk);
  }
  held_.push_back(chunk);
  held_bytes_ += chunk->size();
  for (; held_bytes_ - held_.front()->size() >= max_held_bytes_; held_.pop_front()) {
    snapshot_.apply(*held_.front());
    held_bytes_ -= held_.front()->size();
  }
  return {};
}

Result<> FileSeries::store(const stream::Chunk& chunk) {
  if (options_.max_bytes == 0) return sink_->write(chunk);
  for (ByteSpan rest = *chunk; !rest.empty();) {
    if (!is_full_ && room_ < perfdata::Record(rest.data()).size()) {
      SONDE_TRY(sink_->writer().flush());
      const uint64_t used = sink_->writer().bytes_written() - header_bytes_;
      room_ = options_.max_bytes - std::min(used, options_.max_bytes);
      is_full_ = room_ < perfdata::Record(rest.data()).size();
    }
    // Past the limit, what explains the samples before it must still go in: the rings are not in step.
    Bytes taken;
    while (const auto record = perfdata::first_record(rest)) {
      if (!is_full_ && record->size() > room_) break;
      rest = rest.subspan(record->size());
      room_ -= std::min<uint64_t>(room_, record->size());
      if (!is_full_ || record->type() != perfdata::RecordType::sample) ByteWriter(taken).append(record->bytes());
    }
    SONDE_TRY(sink_->write(std::make_shared<const Bytes>(std::move(taken))));
  }
  return {};
}

Result<> FileSeries::store_snapshot() {
  SONDE_TRY(store(std::make_shared<const Bytes>(snapshot_.replay())));
  SONDE_TRY(sink_->end_round(0));
  fresh_from_ = sink_->writer().bytes_written();
  return {};
}

Result<> FileSeries::store_held() {
  SONDE_TRY(store_snapshot());
  if (held_bytes_ >= max_held_bytes_) trim_waits_to_start(held_, events_);
  for (const stream::Chunk& chunk : std::exchange(held_, {})) {
    snapshot_.apply(*chunk);
    SONDE_TRY(store(chunk));
    SONDE_TRY(sink_->end_round(0));
  }
  held_bytes_ = 0;
  return {};
}

Result<> FileSeries::finish() {
  SONDE_TRY(run_.session().move_traces_to(sink_->writer()));
  return sink_->finish();
}

Result<> FileSeries::end_round(double backlog) {
  SONDE_TRY(run_.session().move_traces_to(sink_->writer()));
  SONDE_TRY(sink_->end_round(backlog));
  if (cache_) cache_->end_round(*sink_);
  if (is_full_) ::eventfd_write(full_.get(), 1);
  return options_.switching.is_on && is_committed_ && !is_full_ && is_switch_due() ? switch_file() : Result<>();
}

bool FileSeries::is_switch_due() {
  // All that happened before a request has been drained after one more round, and put in order after two more.
  constexpr uint32_t rounds_before_asked_switch = 3;
  if (rounds_to_switch_ == 0 && is_switching()) {
    switches_awaited_ = switches_asked_;
    rounds_to_switch_ = rounds_before_asked_switch + 1;
  }
  if (rounds_to_switch_ > 0) {
    --rounds_to_switch_;
    return rounds_to_switch_ == 0;
  }
  const FileOptions::Switching& switching = options_.switching;
  if (switching.interval.count() != 0 && Clock::now() >= switch_at_) {
    // In step with the start, without catching up after a stall.
    switch_at_ += switching.interval * (1 + (Clock::now() - switch_at_) / switching.interval);
    return true;
  }
  return switching.bytes != 0 && sink_->writer().bytes_written() - fresh_from_ >= switching.bytes;
}

Result<> FileSeries::switch_file() {
  for (const auto& feature : run_.features()) SONDE_TRY(feature->cut());
  SONDE_TRY(close_file());
  announce(false);
  file_.emplace(SONDE_TRY(perfdata::OutputFile::create(path_)));
  SONDE_TRY(begin_file());
  SONDE_TRY(file_->commit(run_.notes()));
  if (!options_.overwrite) SONDE_TRY(store_snapshot());
  run_.jit_files()->drop_ended();
  release_unused_files();
  switches_done_ = switches_awaited_;
  return {};
}

// The unwinder holds on to every file that it has met, so it starts afresh from what still runs. That costs it the
// tables that it has loaded, and so waits until there is something to gain.
void FileSeries::release_unused_files() {
  constexpr size_t spare_files = 32;
  constexpr std::chrono::minutes longest_interval(10);
  if (run_.binaries().size() < files_after_release_ + files_after_release_ / 4 + spare_files &&
      Clock::now() < last_release_ + longest_interval) {
    return;
  }
  const Bytes living = snapshot_.replay();
  run_.binaries().keep_only(living, events_.layout(0));
  for (const auto& feature : run_.features()) feature->keep_only(living);
  files_after_release_ = run_.binaries().size();
  last_release_ = Clock::now();
}

Result<> FileSeries::close_file() {
  if (options_.overwrite) SONDE_TRY(store_held());
  warn_of_losses();
  std::vector<perfdata::BuildIdEntry> files = sink_->sampled_files().files(listed_files_);
  if (cache_) cache_->end_file(files, sink_->stats().samples);
  for (const auto& feature : run_.features()) feature->end_file(sink_->writer().features(), files);
  std::ranges::copy(run_.jit_files()->copies(JitKeeper::Whose::containers), std::back_inserter(files));
  if (options_.no_build_ids) files.clear();
  SONDE_TRY(sink_->close(files));
  if (options_.stamps_names) SONDE_TRY(stamp_name());
  if (finished_paths_.size() > options_.switching.max_files) remove_oldest();
  return {};
}

Result<> FileSeries::close() {
  Result<> closed = close_file();
  if (cache_) cache_->finish();  // What was written before a failure can be read too.
  if (!closed) return closed;
  if (is_full_) run_.notes().note("stopped, as the file has reached --max-size");
  RunTotals totals{sink_->stats().samples, sink_->stats().lost(), options_.switching.is_on,
                   sink_->sampled_files().files(SampledFiles::Which::sampled)};
  run_.explain(totals);
  announce(totals.has_explained_silence);
  return {};
}

// As perf names them: the local time, down to hundredths of a second.
Result<> FileSeries::stamp_name() {
  using Hundredths = std::chrono::duration<uint64_t, std::centi>;
  const auto now = std::chrono::duration_cast<Hundredths>(std::chrono::system_clock::now().time_since_epoch());
  last_stamp_ = std::max(last_stamp_, now.count() - 1);
  std::string path;
  do {
    ++last_stamp_;
    const std::time_t seconds = last_stamp_ / 100;
    std::tm local{};
    path = fmt::format("{}.{:%Y%m%d%H%M%S}{:02}", path_, *::localtime_r(&seconds, &local), last_stamp_ % 100);
  } while (::access(path.c_str(), F_OK) == 0);
  SONDE_TRY(file_->rename(path));
  if (options_.switching.max_files != 0) finished_paths_.push_back(std::move(path));
  return {};
}

void FileSeries::remove_oldest() {
  const std::string path = std::move(finished_paths_.front());
  finished_paths_.pop_front();
  struct stat status{};  // A collector may have taken it already, or linked it elsewhere.
  const bool is_deleted = ::stat(path.c_str(), &status) == 0 && ::unlink(path.c_str()) == 0 && status.st_nlink == 1;
  if (cache_) cache_->end_oldest_file(is_deleted);
}

// As notes: a warning is remembered so that it is not repeated, and a series of files has no end of these.
void FileSeries::warn_of_losses() const {
  const StreamStats& stats = sink_->stats();
  const auto warn = [this](const Error& loss) {
    if (!options_.switching.is_on) return run_.notes().warn(loss);
    run_.notes().note(fmt::format("{}; {}", loss.summary(), loss.remedy));
  };
  if (const uint64_t lost = stats.lost()) {
    Error loss = explain_live_loss(lost, stats.samples, run_.session().has_filled_a_ring());
    if (run_.options().off_cpu) loss.remedy = "some waits are missing or lack a stack; " + loss.remedy;
    warn(loss);
  }
  if (stats.trace_losses > 0) {
    warn({"lost a part of the trace " + counted(stats.trace_losses, "time"), "its buffer was full",
          "enlarge it, as in -m,64M"});
  }
  if (stats.throttles > 0) {
    warn({fmt::format("the kernel paused sampling {}", counted(stats.throttles, "time")),
          "samples came faster than kernel.perf_event_max_sample_rate allows", "sample less often with -F or -c"});
  }
}

void FileSeries::announce(bool has_explained_silence) const {
  if (run_.options().keeps_few_samples) return;
  const uint64_t samples = sink_->stats().samples;
  const bool has_trace = !run_.session().traces().empty();
  const std::string content = has_trace ? "a hardware trace" : counted(samples, "sample");
  const bool is_surprising =
      samples == 0 && !has_trace && !options_.switching.is_on && !is_full_ && !has_explained_silence;
  const bool has_waits = run_.options().off_cpu && !options_.switching.is_on;
  const bool has_heap = run_.options().heap_interval.has_value();
  const std::string_view hint =
      is_surprising ? "\n  the target hardly ran or ended too soon, or the event did not occur"
      : has_heap    ? "\n  'sonde report --heap' shows what was never freed; or use --heap=peak or --heap=allocated"
      : has_waits   ? "\n  'sonde report --wall' adds up running and waiting"
                    : "";
  if (names_descriptor(file_->path()))
    return run_.notes().note(fmt::format("took {}{}", content, is_surprising ? hint : ""));
  run_.notes().note(fmt::format("wrote {} to {} ({:.3f} MB){}", content, file_->name(),
                                static_cast<double>(sink_->writer().bytes_written()) / (1 << 20), hint));
}

}  // namespace sonde::capture
