// The end of a stream that is being saved: writes its records, and notes what the file's closing features need.
#pragma once
#include <functional>

#include "capture/files/sampled_files.h"
#include "capture/runtimes/script_annotator.h"
#include "perfdata/writing/writer.h"
#include "stream/record_sink.h"

namespace sonde::capture {

struct StreamStats {
  uint64_t samples = 0;
  uint64_t lost_records = 0;  // By LOST records.
  uint64_t lost_samples = 0;  // By LOST_SAMPLES records, which count the same losses and the hardware's too.
  uint64_t throttles = 0;
  uint64_t trace_losses = 0;
  perfdata::TimeSpan sample_time{UINT64_MAX, 0};

  uint64_t lost() const { return std::max(lost_records, lost_samples); }
};

class FileSink : public stream::RecordSink {
 public:
  FileSink(perfdata::Writer writer, std::vector<perfdata::Event> events);

  // It appends the records that are to go before that of a mapping.
  using Annotator = std::function<void(const perfdata::MmapRecord&, uint64_t time, Bytes& out)>;
  void annotate_with(Annotator annotator) { annotator_ = std::move(annotator); }
  void name_scripts_of(const runtimes::ProcessTable& runtimes) { scripts_.emplace(runtimes, events_.layout(0)); }

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return writer_.end_round(); }

  // After finish(): writes the closing features.
  Result<> close(std::span<const perfdata::BuildIdEntry> build_ids);

  perfdata::Writer& writer() { return writer_; }
  const StreamStats& stats() const { return stats_; }
  SampledFiles& sampled_files() { return sampled_files_; }

 private:
  void note_sample(perfdata::Record record, Bytes& annotations);
  void note_side_band(perfdata::Record record, Bytes& annotations);

  perfdata::Writer writer_;
  perfdata::EventTable events_;
  std::vector<perfdata::Sample> samples_;  // One for each event, to decode into.
  Annotator annotator_;
  std::optional<ScriptAnnotator> scripts_;
  StreamStats stats_;
  SampledFiles sampled_files_;
};

}  // namespace sonde::capture
