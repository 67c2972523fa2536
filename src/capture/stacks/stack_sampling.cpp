#include "capture/stacks/stack_sampling.h"

#include <fmt/format.h>

#include "capture/live_run.h"
#include "capture/rings/ring_budget.h"
#include "capture/runtimes/script_targets.h"
#include "capture/stacks/unwinding_stage.h"
#include "capture/waits/wait_events.h"
#include "events/sample_settings.h"

namespace sonde::capture {
namespace {

// At 4000 Hz, copying stacks costs the workload 8% and overruns the smallest rings. Not 1000, which would fall into
// step with periodic work.
constexpr uint64_t unwinding_frequency = 999;

// Without it, as under --call-graph dwarf, copies of stacks reach the sink as they are.
class StacksFeature : public CaptureFeature {
 public:
  Result<bool> prepare(LiveRun& run) override {
    LiveOptions& options = run.options();
    options.stacks.is_wanted |= options.pauses;
    options.stacks_for_scripts = options.stacks_for_scripts && options.script_frames && !options.stacks.is_wanted &&
                                 options.session.sampling.branch_kinds == 0 &&
                                 !find_mapped_runtimes(run.kernel(), run.target()).empty();
    options.stacks.is_wanted |= options.stacks_for_scripts;
    options.stacks.apply(options.session);
    return options.needs_order || options.session.fits_stack_copies;
  }

  // Copies become call chains, except those that the user asked for with --call-graph dwarf.
  Result<std::vector<perfdata::Event>> change_events(LiveRun& run, const perfdata::EventTable& input) override {
    const SessionOptions& session = run.options().session;
    const std::optional<std::string>& names = session.sampling.user_registers;
    const uint64_t wanted = names ? SONDE_TRY(events::parse_registers(run.kernel().architecture(), *names)) : 0;
    const uint64_t argument = uint64_t{1} << first_argument_register(run.kernel());
    std::vector<perfdata::Event> events = input.all();
    for (size_t i = session.fits_stack_copies ? 0 : run.first_added_event(); i < events.size(); ++i)
      events[i].attr = resolve::unwound_attr(events[i].attr, i < run.first_added_event() ? wanted : argument);
    return events;
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    stage_.emplace(slot.input, slot.output, store::SearchOptions{.buildid_dir = run.host().buildid_dir},
                   run.live_sources(), run.notes(), slot.next);
    stage_->learn(run.header());
    return *stage_;
  }

  void keep_only(ByteSpan living) override { stage_->restart(living); }

  void explain(LiveRun& run, RunTotals&) override {
    // Most of the stacks that are unwound for `funclatency` are thrown away, and its own probes cut some.
    const bool is_about_result = !run.options().keeps_few_samples;
    if (const auto line = resolve::describe_truncation(stage_->stats()))
      is_about_result ? run.notes().note(*line) : run.notes().detail(*line);
  }

 private:
  std::optional<UnwindingStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_stacks_feature() { return std::make_unique<StacksFeature>(); }

cli::OptionTable StackSampling::config_keys(std::string_view own_key) {
  const cli::Action set_mode = cli::parsed_into(&configured_, events::parse_call_graph);
  const auto set_size = [this](std::string_view text) -> Result<> {
    stack_bytes_ = SONDE_TRY(events::parse_call_graph(fmt::format("dwarf,{}", text))).stack_bytes;
    return {};
  };
  return {{0, "call-graph.record-mode", set_mode, "Make -g mean --call-graph fp, dwarf or lbr"},
          {0, own_key, set_mode, "As call-graph.record-mode, for this command"},
          {0, "call-graph.dump-size", cli::with_value(set_size), "The bytes of stack to copy when that is dwarf"}};
}

void StackSampling::apply(SessionOptions& session) const {
  if (!is_wanted || has_mode) return;
  if (configured_) {
    session.sampling.call_graph = *configured_;
    session.sampling.call_graph.stack_bytes = stack_bytes_.value_or(configured_->stack_bytes);
    return;
  }
  session.sampling.call_graph = {events::CallGraph::Mode::dwarf, fullest_stack_copy};
  session.sampling.default_frequency = unwinding_frequency;
  session.fits_stack_copies = true;
}

}  // namespace sonde::capture
