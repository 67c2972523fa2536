// A recording opened for analysis: its reader, its machine, its frames and the workers, wired together.
#pragma once
#include "base/worker_pool.h"
#include "perfdata/reading/reader.h"
#include "perfdata/reading/sample_decoder.h"
#include "resolve/event_switches.h"
#include "resolve/lookahead.h"

namespace sonde::resolve {

struct RecordingOptions {
  perfdata::ReadOptions reading;
  store::SearchOptions search;
  bool demangle = true;
  bool shows_evaluator = false;            // See evaluator_folding.h.
  bool names_kernel = false;               // Kernel symbols will be wanted, so start reading them now.
  std::optional<perfdata::HeapView> heap;  // If set, the samples are those of this view alone.
  size_t threads = WorkerPool::default_size();
  SwitchOptions switches;
};

// With what the recording itself says of where and when its files are to be found.
store::SearchOptions search_options_for(const perfdata::Metadata& metadata, const RecordingOptions& options);

// What one thread needs to go through a window.
struct alignas(64) Worker {
  Worker(size_t number, const perfdata::EventTable& events, const perfdata::HeapLedger* heap, const Machine& machine,
         FrameTable& frames)
      : index(number), decoder(events, heap), resolver(machine, frames), lookahead(events, resolver) {}

  size_t index;  // Below Recording::worker_count().
  perfdata::SampleDecoder decoder;
  Resolver resolver;
  Lookahead lookahead;
  perfdata::WindowReader reader;
  std::vector<perfdata::OrderedRecord> switched_on;  // Of its window.
};

// One trip through all the records. When a window is taken, the machine knows all that led up to its records.
struct Pass {
  struct Preload {
    bool stacks = false;   // Of every frame, and not just the sampled one.
    bool sources = false;  // Inlines and lines, besides the function.
  };

  size_t window_bytes = 128 << 10;
  std::function<void(Records, Worker&)> take;  // On many threads at once. If unset, only the machine learns.
  // If set, windows hold their records by time, and this follows each `take` on the same worker, one at a time and by
  // time. Returning false ends the pass.
  std::function<bool(Worker&)> finish_in_order;
  std::function<void(uint64_t done, uint64_t total)> progress;  // After each batch, in bytes.
  bool reads_stacks = true;  // Without them, the copies of stacks, which can be most of a file, are left in it.
  perfdata::HeapChoice heap;
  std::optional<Preload> preload;  // The names that will be wanted for all samples. See preloading.h.
};

class Recording {
 public:
  static Result<std::unique_ptr<Recording>> open(const std::string& path, RecordingOptions options, Notes& notes);
  // For records that come straight from the kernel, through take(). It keeps no counts.
  static std::unique_ptr<Recording> live(perfdata::Metadata metadata, const RecordingOptions& options,
                                         LiveSources sources, Notes& notes);

  const perfdata::Metadata& metadata() const { return reader_ ? reader_->metadata() : live_metadata_; }
  // Not during a pass.
  const perfdata::RecordCounts& counts() const { return reader_ ? reader_->counts() : no_counts_; }
  Machine& machine() { return machine_; }
  const Machine& machine() const { return machine_; }
  FrameTable& frames() { return frames_; }
  const FrameTable& frames() const { return frames_; }
  store::ImageStore& store() { return store_; }
  bool folds_evaluator() const { return !shows_evaluator_ && machine_.dsos().has_scripts(); }
  // Null if it has no allocations, and before the pass.
  const perfdata::HeapSummary* heap() const { return ledger_ ? &ledger_->summary() : nullptr; }
  WorkerPool& pool() { return pool_; }
  size_t worker_count() const { return pool_.size(); }

  // Only once.
  Result<> run(const Pass& pass);

  // For a live recording, in place of run().
  Result<> take(const perfdata::Batch& batch, const Pass& pass);
  // Empties the frame table, which otherwise only grows. Frame ids and Functions lose their meaning.
  void forget_frames();

 private:
  Recording(std::optional<perfdata::Reader> reader, perfdata::Metadata live_metadata, const RecordingOptions& options,
            Notes& notes);
  Result<> read_heap(perfdata::HeapChoice choice);
  Result<std::optional<perfdata::Batch>> next_batch();
  Result<bool> run_batch(const perfdata::Batch& batch, const Pass& pass);
  void note_unfinished_stacks();
  Worker& worker(size_t index);

  Notes& notes_;
  std::optional<perfdata::Reader> reader_;
  perfdata::Metadata live_metadata_;
  perfdata::RecordCounts no_counts_;
  bool reads_ahead_;
  bool demangles_;
  bool shows_evaluator_;
  std::optional<perfdata::HeapView> heap_view_;
  SwitchOptions switch_options_;
  std::optional<EventSwitches> switches_;
  std::optional<perfdata::HeapLedger> ledger_;
  std::optional<std::vector<perfdata::Batch>>
      read_batches_;  // If all were read for the ledger: the rest, last to first.
  store::ImageStore store_;
  Machine machine_{store_};
  FrameTable frames_;
  std::vector<std::unique_ptr<Worker>> workers_;
  WorkerPool pool_;
};

}  // namespace sonde::resolve
