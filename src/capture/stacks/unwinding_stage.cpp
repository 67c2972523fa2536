#include "capture/stacks/unwinding_stage.h"

namespace sonde::capture {
namespace {

// One thread keeps up with a hundred CPUs at the default rate.
constexpr size_t max_unwinding_threads = 8;
// With the pool this full, it is better to lose the samples' callers than the samples.
constexpr double backlog_to_shed_at = 0.5;
constexpr uint64_t afterlife_ns = 250'000'000;

}  // namespace

UnwindingStage::UnwindingStage(perfdata::EventTable input, perfdata::EventTable output,
                               const store::SearchOptions& search, resolve::LiveSources live, Notes& notes,
                               stream::RecordSink& next)
    : input_(std::move(input)),
      output_(std::move(output)),
      next_(next),
      search_(search),
      live_(std::move(live)),
      notes_(notes) {
  for (uint32_t event = 0; event < input_.size(); ++event) unwinds_ |= input_[event].attr != output_[event].attr;
  unwinder_.emplace(*this);
}

UnwindingStage::Unwinder::Unwinder(const UnwindingStage& stage)
    : store(stage.search_, stage.notes_),
      rewriter(machine, stage.input_, stage.output_,
               stage.unwinds_ ? std::min(WorkerPool::default_size(), max_unwinding_threads) : 1) {
  if (stage.live_.kept_file) machine.follow_live(stage.live_);
}

void UnwindingStage::learn(const perfdata::Features& features) {
  features_ = features;
  unwinder_->machine.learn(features);
}

void UnwindingStage::restart(ByteSpan living) {
  if (!unwinds_) return;
  resolve::Machine& machine = unwinder_.emplace(*this).machine;
  machine.learn(features_);
  resolve::Moment moment;
  perfdata::for_each_record(living, [&](perfdata::Record record) {
    ++moment.position;
    if (const auto decoded = perfdata::decode_side_band(record, input_.layout(0))) machine.apply(*decoded, moment);
  });
}

Result<> UnwindingStage::end_round(double backlog) {
  backlog_ = backlog;
  SONDE_TRY(batcher_.end_round(backlog));
  return next_.end_round(backlog);
}

Result<> UnwindingStage::finish() {
  backlog_ = 0;
  SONDE_TRY(batcher_.finish());
  return next_.finish();
}

Result<> UnwindingStage::pass_on(const perfdata::Batch& batch) {
  using Effort = resolve::ChainRewriter::Effort;
  // Samples come from a thread for a while after its EXIT.
  if (live_.kept_file) {
    const uint64_t time = std::ranges::min_element(batch.blocks, {}, &perfdata::Block::first)->first.time;
    unwinder_->machine.forget_dead({std::max(time, afterlife_ns) - afterlife_ns, 0});
  }
  if (unwinds_) unwinder_->machine.apply(batch, input_);
  return unwinder_->rewriter.rewrite(batch, backlog_ < backlog_to_shed_at ? Effort::unwind : Effort::first_frame_only,
                                     [&](Bytes records) { return next_.send(std::move(records)); });
}

}  // namespace sonde::capture
