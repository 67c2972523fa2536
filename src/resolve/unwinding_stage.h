// The stage of `record -g` between the rings and the file. It holds each sample until every ring has been drained past
// its time, so that the process's maps are known, and then replaces the copy of its stack with a call chain.
// All records leave it in the order of time.
#pragma once
#include "capture/record_sink.h"
#include "perfdata/sequencer.h"
#include "resolve/chain_rewriter.h"

namespace sonde::resolve {

class UnwindingStage : public capture::RecordSink {
 public:
  // `output` has the events of `input`, through unwound_attr if they are to be unwound. `kept_file` may be empty, and
  // then files are found as for a report.
  UnwindingStage(perfdata::EventTable input, perfdata::EventTable output, const store::SearchOptions& search,
                 DsoTable::KeptFile kept_file, Notes& notes, capture::RecordSink& next);

  // For a recording that was made earlier: its build ids and its CPU.
  void learn(const perfdata::Features& features);
  // Between rounds: lets go of every file and process, and goes on with those that these records describe.
  void restart(ByteSpan living);

  Result<> write(const capture::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;

  // Once finished, and since the last restart. See describe_truncation.
  StackTally tally() const { return unwinder_->rewriter.tally(); }

 private:
  struct Unwinder {
    explicit Unwinder(const UnwindingStage& stage);

    store::ImageStore store;
    Machine machine{store};
    ChainRewriter rewriter;
  };

  Result<> pass_on(const perfdata::Batch& batch, ChainRewriter::Effort effort);

  perfdata::EventTable input_;
  perfdata::EventTable output_;
  capture::RecordSink& next_;
  store::SearchOptions search_;
  DsoTable::KeptFile kept_file_;
  Notes& notes_;
  perfdata::Features features_;
  bool unwinds_ = false;  // Otherwise it only orders.
  perfdata::Sequencer sequencer_{input_};
  std::optional<Unwinder> unwinder_;
};

}  // namespace sonde::resolve
