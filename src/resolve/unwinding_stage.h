// The stage of `record -g` between the rings and the file. It holds each sample until every ring has been drained past
// its time, so that the process's maps are known, and then replaces the copy of its stack with a call chain.
#pragma once
#include "capture/record_sink.h"
#include "perfdata/sequencer.h"
#include "resolve/chain_rewriter.h"

namespace sonde::resolve {

class UnwindingStage : public capture::RecordSink {
 public:
  // `output` has the events of `input`, each through unwound_attr. `kept_file` may be empty, and then files are found
  // as for a report.
  UnwindingStage(perfdata::EventTable input, perfdata::EventTable output, const store::SearchOptions& search,
                 DsoTable::KeptFile kept_file, Notes& notes, capture::RecordSink& next);

  // For a recording that was made earlier: its build ids and its CPU.
  void learn(const perfdata::Features& features) { machine_.learn(features); }

  Result<> write(const capture::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;

  // Once finished. See describe_truncation.
  StackTally tally() const { return rewriter_.tally(); }

 private:
  Result<> pass_on(const perfdata::Batch& batch, ChainRewriter::Effort effort);

  perfdata::EventTable input_;
  perfdata::EventTable output_;
  capture::RecordSink& next_;
  store::ImageStore store_;
  Machine machine_{store_};
  perfdata::Sequencer sequencer_{input_};
  ChainRewriter rewriter_;
};

}  // namespace sonde::resolve
