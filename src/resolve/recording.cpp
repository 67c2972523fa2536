#include "resolve/recording.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <future>

#include "base/file_identity.h"
#include "base/lost_pages.h"
#include "base/text.h"
#include "base/wall_time.h"
#include "resolve/preloading.h"

namespace sonde::resolve {
namespace {

// Some file systems keep times to two seconds, so a younger file could still change without showing it.
std::unique_ptr<const Index> open_index_of_recording(const store::IndexCache& indexes, const struct stat& file) {
  constexpr off_t worth_keeping = 8 << 20;
  constexpr time_t least_age = 3;
  if (!S_ISREG(file.st_mode) || file.st_size < worth_keeping || std::time(nullptr) - file.st_ctime < least_age)
    return nullptr;
  const std::string version = file_version(file);
  return version.empty() ? nullptr : indexes.open("samples " + version);
}

}  // namespace

store::SearchOptions search_options_for(const perfdata::Metadata& metadata, const RecordingOptions& options) {
  store::SearchOptions search = options.search;
  if (metadata.bundle) search.archive = metadata.bundle;
  search.trusts_any_owner = options.reading.force;
  const std::string host = metadata.features.text(perfdata::Feature::hostname);
  utsname own{};
  search.is_recorded_here = ::uname(&own) == 0 && host == own.nodename;
  search.is_recorded_elsewhere = !host.empty() && !search.is_recorded_here;
  if (struct stat status{}; !metadata.stored_files.empty() && ::stat(metadata.path.c_str(), &status) == 0) {
    search.recorded_until = nanoseconds_of(status.st_mtim);
  }
  return search;
}

Recording::Recording(std::optional<perfdata::Reader> reader, perfdata::Metadata live_metadata,
                     const RecordingOptions& options, Notes& notes)
    : notes_(notes),
      reader_(std::move(reader)),
      live_metadata_(std::move(live_metadata)),
      reads_ahead_(options.threads > 1),
      demangles_(options.demangle),
      shows_evaluator_(options.shows_evaluator),
      heap_view_(options.heap),
      switch_options_(options.switches),
      store_(options.search, notes),
      frames_(options.demangle),
      workers_(options.threads),
      pool_(options.threads) {
  machine_.learn(metadata().features, !metadata().is_pipe);
  const auto samples_kernel = [](const perfdata::Event& event) { return !event.attr.exclude_kernel; };
  if (options.names_kernel && options.threads > 1 && std::ranges::any_of(metadata().events.all(), samples_kernel)) {
    store_.prefetch_kernel(machine_.dsos().kernel());
  }
}

Result<std::unique_ptr<Recording>> Recording::open(const std::string& path, RecordingOptions options, Notes& notes) {
  if (options.reading.observer) options.threads = 1;  // So that it is never called while a window is being taken.
  options.reading.open_index = std::bind_front(open_index_of_recording, options.search.indexes);
  perfdata::Reader reader = SONDE_TRY(perfdata::Reader::open(path, notes, options.reading));
  if (options.heap && !perfdata::HeapEvents::of(reader.metadata().events))
    return fail("cannot show the heap", reader.metadata().path + " was recorded without --heap",
                "use 'sonde record --heap'");
  SONDE_TRY(EventSwitches::make(options.switches, reader.metadata().events));
  options.search = search_options_for(reader.metadata(), options);
  return std::unique_ptr<Recording>(new Recording(std::move(reader), {}, options, notes));
}

std::unique_ptr<Recording> Recording::live(perfdata::Metadata metadata, const RecordingOptions& options,
                                           LiveSources sources, Notes& notes) {
  std::unique_ptr<Recording> recording(new Recording(std::nullopt, std::move(metadata), options, notes));
  recording->machine_.follow_live(std::move(sources));
  read_lost_file_pages_as_zeros();
  return recording;
}

Result<> Recording::take(const perfdata::Batch& batch, const Pass& pass) {
  machine_.apply(batch, metadata().events);
  if (!pass.take) return {};
  machine_.read_new_names();
  SONDE_TRY(run_batch(batch, pass));
  return {};
}

// In place, as sort keys refer to the table.
void Recording::forget_frames() {
  for (auto& worker : workers_) worker.reset();
  std::destroy_at(&frames_);
  std::construct_at(&frames_, demangles_);
}

Worker& Recording::worker(size_t index) {
  if (!workers_[index])
    workers_[index] =
        std::make_unique<Worker>(index, metadata().events, ledger_ ? &*ledger_ : nullptr, machine_, frames_);
  return *workers_[index];
}

// Whether a block is held depends on later records.
Result<> Recording::read_heap(perfdata::HeapChoice choice) {
  const std::optional<perfdata::HeapEvents> events = perfdata::HeapEvents::of(metadata().events);
  if (!events) return {};
  if (heap_view_) choice = {{*heap_view_}, true, choice.span};
  std::vector<perfdata::Batch> batches;
  while (std::optional<perfdata::Batch> batch = SONDE_TRY(reader_->next_batch())) batches.push_back(*std::move(batch));
  ledger_ = SONDE_TRY(perfdata::HeapLedger::read(batches, metadata().events, *events, std::move(choice)));
  std::ranges::reverse(read_batches_.emplace(std::move(batches)));
  return {};
}

Result<std::optional<perfdata::Batch>> Recording::next_batch() {
  if (!read_batches_) return reader_->next_batch();
  if (read_batches_->empty()) return std::nullopt;
  perfdata::Batch batch = std::move(read_batches_->back());
  read_batches_->pop_back();
  return batch;
}

Result<> Recording::run(const Pass& pass) {
  if (!pass.reads_stacks) reader_->leave_out_stack_copies();
  if (pass.take) SONDE_TRY(read_heap(pass.heap));
  std::optional<perfdata::Batch> batch = SONDE_TRY(next_batch());
  const bool preloads = pass.preload && reads_ahead_ && switch_options_.empty();
  std::jthread preloader;
  while (batch) {
    machine_.learn(metadata().features);
    const uint64_t done = reader_->bytes_read();
    auto next = std::async(reads_ahead_ ? std::launch::async : std::launch::deferred, [&] { return next_batch(); });
    machine_.apply(*batch, metadata().events);
    // The first batch may hold little more than the start of the program.
    const bool is_telling = batch->blocks.size() >= blocks_to_preload || done >= reader_->total_bytes();
    if (preloads && is_telling && !preloader.joinable())
      preloader = SONDE_TRY(start_preloading(*batch, *pass.preload, *this));
    if (pass.take && !SONDE_TRY(run_batch(*batch, pass))) return {};
    frames_.shed();
    if (pass.progress) pass.progress(done, reader_->total_bytes());
    batch.reset();
    batch = SONDE_TRY(next.get());
  }

  note_unfinished_stacks();
  uint64_t damaged = 0;
  for (auto& worker : workers_) damaged += worker ? std::exchange(worker, nullptr)->decoder.damaged() : 0;
  if (damaged) notes_.warn({"skipped " + counted(damaged, "damaged sample"), "too short for their event's fields"});
  return {};
}

// Such stacks look whole, as they do in perf. A few are usual, and not worth a line.
void Recording::note_unfinished_stacks() {
  UnwindStats stats;
  for (const auto& worker : workers_) {
    if (worker) stats.add(worker->resolver.unwound_stacks());
  }
  if (stats.truncated() * 100 > stats.total()) notes_.note(*describe_truncation(stats, "lack their outer frames"));
}

Result<bool> Recording::run_batch(const perfdata::Batch& batch, const Pass& pass) {
  if (!switch_options_.empty()) {
    if (!switches_) switches_ = SONDE_TRY(EventSwitches::make(switch_options_, metadata().events));
    SONDE_TRY(switches_->learn(batch, metadata().events));
  }
  const std::vector<perfdata::Window> windows =
      pass.finish_in_order ? batch.ordered_windows(pass.window_bytes) : batch.unordered_windows(pass.window_bytes);
  std::atomic<bool> stopped = false;
  std::optional<Error> error;

  const auto take = [&](size_t window, size_t index) {
    if (stopped) return;
    Worker& self = worker(index);
    const Result<Records> records = self.reader.read(windows[window], metadata().events);
    if (records) {
      if (switches_) switches_->filter(*records, self.switched_on);
      pass.take(switches_ ? Records(self.switched_on) : *records, self);
    } else if (!stopped.exchange(true)) {
      error = records.error();
    }
  };
  if (pass.finish_in_order) {
    pool_.for_each_in_order(windows.size(), take, [&](size_t, size_t index) {
      if (!stopped && !pass.finish_in_order(worker(index))) stopped = true;
    });
  } else {
    pool_.for_each(windows.size(), take);
  }
  if (error) return Failure(*error);
  return !stopped;
}

}  // namespace sonde::resolve
