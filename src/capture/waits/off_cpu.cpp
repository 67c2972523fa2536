// --off-cpu. Waits are made after stacks are unwound. Sleepers must be looked at before, so that is a feature apart.
#include <ctime>

#include "base/text.h"
#include "capture/live_run.h"
#include "capture/waits/wait_stage.h"

namespace sonde::capture {
namespace {

class WaitsFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions& options) override {
    return {{0, "off-cpu", &options.off_cpu,
             "Also record where threads wait, for how long, and who wakes them; implies -g"}};
  }

  Result<bool> prepare(LiveRun& run) override {
    LiveOptions& options = run.options();
    if (!options.off_cpu) return false;
    if (run.target().cpus_chosen) {
      return fail_usage("cannot use --off-cpu with -C", "a thread that moves to another CPU would seem to wait",
                        "use -a, -p or a command");
    }
    options.stacks.is_wanted = options.needs_order = true;
    // Running is to be added to waiting, so it is measured in time too.
    if (options.session.selection.requests.empty()) options.session.selection.requests = {{"cpu-clock"}};
    events::Sampling& sampling = options.session.sampling;
    if (!sampling.clock_id) sampling.clock_id = CLOCK_MONOTONIC;  // One that we can read, for waits that do not end.
    walks_frame_pointers_ = sampling.call_graph.mode == events::CallGraph::Mode::fp;
    return true;
  }

  void add_events(LiveRun& run, events::Plan& plan) override {
    add_wait_events(run.kernel(), walks_frame_pointers_, run.deep_stacks().tell_copier != nullptr, plan);
  }

  Result<std::vector<perfdata::Event>> change_events(LiveRun& run, const perfdata::EventTable& input) override {
    events_ = WaitEvents::find(run.kernel(), input);
    return events_.stored(input.all(), run.options().session.sampling.context_switches);
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    if (const auto shortfall = events_.shortfall(run.kernel())) run.notes().warn(*shortfall);
    return stage_.emplace(run.kernel(), slot.input, slot.output, events_, followed_threads(run.session().target()),
                          slot.next);
  }

  void set_sampling(bool on) override { stage_->set_sampling(on); }
  Result<> cut() override { return stage_->cut_open_waits(); }

  void explain(LiveRun& run, RunTotals&) override {
    if (stage_->waits_written() > 0) run.notes().detail(counted(stage_->waits_written(), "wait") + " in all");
  }

 private:
  bool walks_frame_pointers_ = false;
  WaitEvents events_;
  std::optional<WaitStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_waits_feature() { return std::make_unique<WaitsFeature>(); }

}  // namespace sonde::capture
