// The two ways in which allocations are seen: a shim in a command, and probes in a process that already runs.
#pragma once
#include "capture/heap/heap_encoder.h"
#include "capture/live_run.h"

namespace sonde::capture {

class HeapSource {
 public:
  virtual ~HeapSource() = default;

  virtual void prepare_workload(WorkloadOptions&) {}
  // Before the stream starts. The table outlives this object's use.
  virtual void start(const perfdata::EventTable& events, DeepStacks* deep_stacks) = 0;
  virtual void set_sampling(bool on) = 0;
  virtual void drain(Bytes& records, bool has_room) = 0;  // As a RecordSource.
  // From the stream's thread.
  virtual void note_exec(const perfdata::CommRecord&) {}
  virtual void note_round() {}
  virtual void explain() = 0;
};

Result<std::unique_ptr<HeapSource>> make_preloaded_source(LiveRun& run, uint64_t interval);
Result<std::unique_ptr<HeapSource>> make_probed_source(LiveRun& run, uint64_t interval);

}  // namespace sonde::capture
