#include "resolve/unwinding_stage.h"

#include "resolve/live_input.h"

namespace sonde::resolve {
namespace {

// One thread keeps up with a hundred CPUs at the default rate.
constexpr size_t most_unwinding_threads = 8;
// With the pool this full, it is better to lose the samples' callers than the samples.
constexpr double backlog_to_shed_at = 0.5;

}  // namespace

UnwindingStage::UnwindingStage(perfdata::EventTable input, perfdata::EventTable output,
                               const store::SearchOptions& search, DsoTable::KeptFile kept_file, Notes& notes,
                               capture::RecordSink& next)
    : input_(std::move(input)),
      output_(std::move(output)),
      next_(next),
      store_(search, notes),
      rewriter_(machine_, input_, output_, std::min(WorkerPool::default_size(), most_unwinding_threads)) {
  if (!kept_file) return;
  machine_.follow_live(std::move(kept_file));
  read_lost_file_pages_as_zeros();
}

Result<> UnwindingStage::write(const capture::Chunk& chunk) {
  add_chunk(chunk, input_, sequencer_);
  return {};
}

Result<> UnwindingStage::end_round(double backlog) {
  using Effort = ChainRewriter::Effort;
  sequencer_.end_round();
  SONDE_TRY(pass_on(SONDE_TRY(sequencer_.take_settled()),
                    backlog < backlog_to_shed_at ? Effort::unwind : Effort::first_frame_only));
  return next_.end_round(backlog);
}

Result<> UnwindingStage::finish() {
  SONDE_TRY(pass_on(SONDE_TRY(sequencer_.take_rest()), ChainRewriter::Effort::unwind));
  return next_.finish();
}

Result<> UnwindingStage::pass_on(const perfdata::Batch& batch, ChainRewriter::Effort effort) {
  machine_.apply(batch, input_);
  return rewriter_.rewrite(
      batch, effort, [&](Bytes records) { return next_.write(std::make_shared<const Bytes>(std::move(records))); });
}

}  // namespace sonde::resolve
