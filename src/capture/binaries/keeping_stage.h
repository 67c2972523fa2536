// Takes hold of the files that mappings name while they can still be reached, and tells a recording which they were.
#pragma once
#include "capture/binaries/binary_keeper.h"
#include "capture/binaries/exit_audit.h"
#include "capture/jit/jit_keeper.h"
#include "perfdata/event_table.h"
#include "stream/record_sink.h"

namespace sonde::capture {

class KeepingStage : public stream::RecordSink {
 public:
  // Where the events ask for build ids in their maps and a record has none, this stage puts it in.
  KeepingStage(const perfdata::EventTable& events, BinaryKeeper& binaries, JitKeeper* jit_files,
               stream::RecordSink& next);

  // For a live stream: makes the keepers forget processes that have ended, and adds the EXIT records that were lost.
  void follow_exits() { audit_.emplace(); }

  Result<> write(const stream::Chunk& chunk) override;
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
  stream::RecordSink& next_;
  bool fills_build_ids_;
  std::optional<ExitAudit> audit_;
  std::map<std::string, BuildId> unwritten_build_ids_;
};

// Makes the notes that go before mappings in one file. See perfdata/extension_record.h.
class MappingAnnotator {
 public:
  MappingAnnotator(BinaryKeeper& binaries, const JitKeeper& runtimes, const perfdata::SampleLayout& layout)
      : binaries_(binaries), runtimes_(runtimes), layout_(layout) {}

  // Appends what the file does not say yet.
  void operator()(const perfdata::MmapRecord& mmap, uint64_t time, Bytes& out);

 private:
  BinaryKeeper& binaries_;
  const JitKeeper& runtimes_;
  const perfdata::SampleLayout& layout_;
  std::map<std::tuple<std::string, BuildId, uint64_t>, std::pair<BuildId, bool>> noted_files_;
  std::set<std::pair<BuildId, bool>> noted_runtimes_;
};

}  // namespace sonde::capture
