// The stage of `record -g` between the rings and the file. It holds each sample until every ring has been drained past
// its time, so that the process's maps are known, and then replaces the copy of its stack with a call chain.
// All records leave it in the order of time.
#pragma once
#include "resolve/unwinding/chain_rewriter.h"
#include "stream/batcher.h"

namespace sonde::capture {

class UnwindingStage : public stream::RecordSink {
 public:
  // `output` has the events of `input`, through unwound_attr if they are to be unwound. `live` may be empty, and
  // then files are found as for a report.
  UnwindingStage(perfdata::EventTable input, perfdata::EventTable output, const store::SearchOptions& search,
                 resolve::LiveSources live, Notes& notes, stream::RecordSink& next);

  // For a recording that was made earlier: its build ids and its CPU.
  void learn(const perfdata::Features& features);
  // Between rounds: lets go of every file and process, and goes on with those that these records describe.
  void restart(ByteSpan living);

  Result<> write(const stream::Chunk& chunk) override { return batcher_.write(chunk); }
  Result<> end_round(double backlog) override;
  Result<> finish() override;

  // Once finished, and since the last restart. See describe_truncation.
  resolve::UnwindStats stats() const { return unwinder_->rewriter.stats(); }

 private:
  struct Unwinder {
    explicit Unwinder(const UnwindingStage& stage);

    store::ImageStore store;
    resolve::Machine machine{store};
    resolve::ChainRewriter rewriter;
  };

  Result<> pass_on(const perfdata::Batch& batch);

  perfdata::EventTable input_;
  perfdata::EventTable output_;
  stream::RecordSink& next_;
  store::SearchOptions search_;
  resolve::LiveSources live_;
  Notes& notes_;
  perfdata::Features features_;
  bool unwinds_ = false;  // Otherwise it only orders.
  double backlog_ = 0;
  stream::Batcher batcher_{input_, [this](const perfdata::Batch& batch) { return pass_on(batch); }};
  std::optional<Unwinder> unwinder_;
};

}  // namespace sonde::capture
