// The stage of `inject -j`. For each function in a process's jitdump it writes an ELF file beside the dump, and adds a
// record that maps it at the time when the function was generated.
#pragma once
#include <map>
#include <set>

#include "base/notes.h"
#include "image/jit/jit_dump.h"
#include "perfdata/event_table.h"
#include "perfdata/extension_record.h"
#include "perfdata/side_band.h"
#include "stream/record_sink.h"

namespace sonde::capture {

// Its input must be in the order of time.
class JitInjectingStage : public stream::RecordSink {
 public:
  using OpenDump = std::function<Result<std::shared_ptr<const image::JitDump>>(const perfdata::MmapRecord&,
                                                                               const perfdata::RuntimeNote&)>;

  JitInjectingStage(const perfdata::EventTable& events, OpenDump open_dump, Notes& notes, stream::RecordSink& next)
      : events_(events), open_dump_(std::move(open_dump)), notes_(notes), next_(next) {}

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override { return next_.end_round(backlog); }
  Result<> finish() override { return next_.finish(); }

  size_t files_written() const { return files_written_; }

 private:
  Result<bool> take_mapping(perfdata::Record record, uint64_t time);
  Result<> convert(const image::JitDump& dump, const perfdata::MmapRecord& announcement, uint64_t announced);

  const perfdata::EventTable& events_;
  OpenDump open_dump_;
  Notes& notes_;
  stream::RecordSink& next_;
  std::set<std::pair<int32_t, std::string>> seen_dumps_;
  std::map<int32_t, perfdata::RuntimeNote> runtimes_;
  std::set<int32_t> converted_processes_;
  std::multimap<uint64_t, Bytes> waiting_maps_;  // By time.
  size_t files_written_ = 0;
};

}  // namespace sonde::capture
