// The first stage of a live stream. It takes hold of the files that mappings name, while they can still be reached.
#pragma once
#include "capture/binary_keeper.h"
#include "capture/exit_audit.h"
#include "capture/jit_keeper.h"
#include "capture/record_sink.h"
#include "perfdata/event_table.h"

namespace sonde::capture {

class KeepingStage : public RecordSink {
 public:
  // Where the events ask for build ids in their maps and a record has none, this stage puts it in.
  KeepingStage(const perfdata::EventTable& events, BinaryKeeper& binaries, JitKeeper* jit_files, RecordSink& next);

  // For a live stream: makes the keepers forget processes that have ended, and adds the EXIT records that were lost.
  void follow_exits() { audit_.emplace(); }

  Result<> write(const Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

  // Fills in the ids that records went on without, unless a path stood for several builds. Removes entries that have
  // none.
  void complete_build_ids(std::vector<perfdata::BuildIdEntry>& files) const;

 private:
  BuildId keep(const perfdata::MmapRecord& mmap, uint64_t time);

  const perfdata::EventTable& events_;
  BinaryKeeper& binaries_;
  JitKeeper* jit_files_;  // May be null.
  RecordSink& next_;
  bool fills_build_ids_;
  std::optional<ExitAudit> audit_;
  std::map<std::string, BuildId> unwritten_build_ids_;
};

}  // namespace sonde::capture
