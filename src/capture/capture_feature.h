// One thing that a live run can record. It has a line in features.inc, and by that alone it
// reaches every live command. Each function is optional, and they are called in the order in which they stand here.
#pragma once
#include "capture/targets/workload.h"
#include "events/opening/open.h"
#include "perfdata/event_table.h"
#include "perfdata/features.h"
#include "stream/record_sink.h"

namespace sonde::capture {

class LiveRun;
struct LiveOptions;

// Where a stage goes. All three outlast the stream.
struct StageSlot {
  const perfdata::EventTable& input;
  const perfdata::EventTable& output;
  stream::RecordSink& next;
};

// What the end of the stream got.
struct RunTotals {
  uint64_t samples = 0;
  uint64_t lost = 0;
  bool is_last_of_series = false;  // Then all this is of the last file alone.
  std::vector<perfdata::BuildIdEntry> sampled_files;
  bool has_explained_silence = false;  // For a feature to set, once it has said why there are few samples or none.
};

class CaptureFeature {
 public:
  virtual ~CaptureFeature() = default;

  // Those that ask for it, in record, flame and top. top_options.cpp leaves out those that `top` cannot show.
  virtual cli::OptionTable options(LiveOptions&) { return {}; }
  // Whether it takes part; if not, nothing more is called. The target is known, and the run's options can still be
  // changed. Features are prepared from the last to the first, so each can ask things of those that feed it.
  virtual Result<bool> prepare(LiveRun&) { return true; }
  virtual void prepare_workload(WorkloadOptions&) {}
  // Appends to the plan, and may change the events that are in it. Called again if the events are opened anew.
  virtual void add_events(LiveRun&, events::Plan&) {}
  // Before they count. Called again for those of a CPU that comes online.
  virtual void events_opened(LiveRun&, const events::OpenedEvents&) {}
  // The events are open. Gives them as they leave its stage, or none if they leave as they came.
  virtual Result<std::vector<perfdata::Event>> change_events(LiveRun&, const perfdata::EventTable&) { return {}; }
  virtual stream::RecordSink& add_stage(LiveRun&, const StageSlot& slot) { return slot.next; }
  // From the main thread, while the stream runs on another.
  virtual void set_sampling(bool) {}

  // These three are for a run that is written to files, and come between rounds.
  // Before the stream turns to a new file: passes on what belongs in the old one.
  virtual Result<> cut() { return {}; }
  // Adds to the sections that close a file, and to its list of build ids.
  virtual void end_file(perfdata::Features&, std::vector<perfdata::BuildIdEntry>&) {}
  // Now and then in a series: lets go of all processes and files but those that these records describe.
  virtual void keep_only(ByteSpan) {}

  // After the stream: says what the user should know.
  virtual void explain(LiveRun&, RunTotals&) {}
};

#define FEATURE(name) std::unique_ptr<CaptureFeature> make_##name##_feature();
#include "capture/features.inc"
#undef FEATURE

}  // namespace sonde::capture
