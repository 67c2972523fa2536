// Makes of a live stream what perfdata::Reader makes of a file: batches, each of which follows the last in time.
#pragma once
#include <functional>

#include "perfdata/reading/sequencer.h"
#include "stream/record_sink.h"

namespace sonde::stream {

class Batcher : public RecordSink {
 public:
  // A batch is never empty. Its blocks keep the chunks, so no sample is copied.
  using Take = std::function<Result<>(const perfdata::Batch&)>;

  Batcher(const perfdata::EventTable& events, Take take) : events_(events), take_(std::move(take)) {}

  Result<> write(const Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return pass_on(sequencer_.take_rest()); }

  uint64_t settled_time() const { return sequencer_.settled_time(); }  // No record from before it is still to come.

 private:
  Result<> pass_on(const Result<perfdata::Batch>& batch) const;

  const perfdata::EventTable& events_;
  Take take_;
  perfdata::Sequencer sequencer_{events_};
};

}  // namespace sonde::stream
