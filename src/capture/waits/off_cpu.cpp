// --off-cpu. Waits are made after stacks are unwound. Sleepers must be looked at before, so that is a feature apart.
#include <ctime>

#include "base/text.h"
#include "capture/live_run.h"
#include "capture/waits/wait_stage.h"
#include "cli/quantities.h"

namespace sonde::capture {
namespace {

Result<std::chrono::nanoseconds> parse_wait_threshold(std::string_view text) {
  // Short waits are drawn once in this time, so a longer one would leave too few of them.
  constexpr std::chrono::nanoseconds highest = std::chrono::milliseconds(10);
  const std::optional<double> milliseconds = parse_real(trim(text));
  const auto time = milliseconds == 0
                        ? std::chrono::nanoseconds()
                        : cli::parse_fine_duration(milliseconds ? std::string(text) + "ms" : std::string(text));
  if (!time) return cli::bad_value("it is not a number of milliseconds, or a time such as 100us");
  return std::min(*time, highest);
}

class WaitsFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions& options) override {
    return {{0, "off-cpu", &options.off_cpu,
             "Also record where threads wait, for how long, and who wakes them; implies -g"},
            {0, "off-cpu-thresh=MS", cli::parsed_into(&options.wait_threshold, parse_wait_threshold),
             "Keep every wait of at least this long (1 by default), and sample shorter ones if they are many; 0 keeps "
             "all"}};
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
    options.session.sources.emplace_back([this, &run](Bytes& records, bool) {
      if (run.wait_samples()) add_chosen_samples(*run.wait_samples(), run.session().events(), records);
    });
    return true;
  }

  void add_events(LiveRun& run, events::Plan& plan) override {
    using enum WaitStacks;
    futex_code_ = add_wait_events(run.kernel(),
                                  walks_frame_pointers_           ? by_frame_pointers
                                  : run.wait_samples()            ? chosen_by_bpf
                                  : run.deep_stacks().tell_copier ? copied_by_bpf
                                                                  : copied_by_kernel,
                                  plan);
  }

  Result<std::vector<perfdata::Event>> change_events(LiveRun& run, const perfdata::EventTable& input) override {
    events_ = WaitEvents::find(run.kernel(), input);
    events_.futex_code = futex_code_;
    if (run.wait_samples()) events_.threshold = run.options().wait_threshold.count();
    return events_.stored(input.all(), run.options().session.sampling.context_switches);
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    if (const auto shortfall = events_.shortfall(run.kernel())) run.notes().warn(*shortfall);
    stage_.emplace(run.kernel(), slot.input, slot.output, events_, followed_threads(run.session().target()), slot.next);
    if (const auto interval = run.options().open_wait_interval) stage_->cut_open_waits_every(*interval);
    return *stage_;
  }

  void set_sampling(bool on) override {
    has_begun_ = has_begun_ || on;
    stage_->set_sampling(on);
  }
  Result<> cut() override { return stage_->cut_open_waits(); }

  void explain(LiveRun& run, RunTotals&) override {
    if (stage_->waits_written() > 0) run.notes().detail(counted(stage_->waits_written(), "wait") + " in all");
  }

 private:
  void add_chosen_samples(SampleRing& ring, const perfdata::EventTable& opened, Bytes& records) const {
    std::vector<uint64_t> chain, registers;
    ring.drain([&](const StackSample& taken, ByteSpan stack) {
      const bool is_waker = taken.kind == sample_of_waker;
      if (!has_begun_ || (is_waker && !events_.waker_stacks)) return;
      const uint32_t event = is_waker ? *events_.waker_stacks : events_.switches;
      chain.assign(1, perfdata::chain_marker::kernel);
      chain.insert(chain.end(), taken.kernel_frames,
                   taken.kernel_frames + std::min<size_t>(taken.kernel_frame_count, max_kernel_frames));
      perfdata::Sample sample;
      static_cast<perfdata::Origin&>(sample) = {taken.pid, taken.tid, taken.time, opened[event].ids.front(), 0, 0};
      sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);
      sample.addr = is_waker ? taken.address : __u64{taken.kind == sample_of_drawn_wait ? of_drawn_wait : of_long_wait};
      sample.callchain = perfdata::Packed(chain);
      if (!stack.empty())
        sample.user_registers =
            pick_registers(taken.registers, opened[event].attr.sample_regs_user, taken.is_32_bit, registers);
      sample.user_stack = stack;
      opened.layout(event).encode(sample, records);
    });
  }

  bool walks_frame_pointers_ = false;
  std::atomic<bool> has_begun_ = false;
  FutexCode futex_code_;
  WaitEvents events_;
  std::optional<WaitStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_waits_feature() { return std::make_unique<WaitsFeature>(); }

}  // namespace sonde::capture
