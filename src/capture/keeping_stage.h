// The first stage of a live stream. It takes hold of the files that mappings name, while they can still be reached.
#pragma once
#include "capture/binary_keeper.h"
#include "capture/jit_keeper.h"
#include "capture/record_sink.h"
#include "perfdata/event_table.h"

namespace sonde::capture {

class KeepingStage : public RecordSink {
 public:
  // Where the events ask for build ids in their maps and a record has none, this stage puts it in.
  KeepingStage(const perfdata::EventTable& events, BinaryKeeper& binaries, JitKeeper& jit_files, RecordSink& next);

  Result<> write(const Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

  // For a path whose records went on without a build id. Empty if it has none, or stood for several builds.
  BuildId build_id_of(const std::string& path) const;

 private:
  BuildId keep(const perfdata::MmapRecord& mmap);

  const perfdata::EventTable& events_;
  BinaryKeeper& binaries_;
  JitKeeper& jit_files_;
  RecordSink& next_;
  bool fills_build_ids_;
  std::map<std::string, BuildId> unwritten_build_ids_;
};

}  // namespace sonde::capture
