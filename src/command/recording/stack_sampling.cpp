#include "command/recording/stack_sampling.h"

#include <fmt/format.h>

#include "capture/rings/ring_budget.h"

namespace sonde::command {
namespace {

// At 4000 Hz, copying stacks costs the workload 8% and overruns the smallest rings. Not 1000, which would fall into
// step with periodic work.
constexpr uint64_t unwinding_frequency = 999;

}  // namespace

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

void StackSampling::apply(capture::SessionOptions& session) const {
  if (!is_wanted || has_mode) return;
  if (configured_) {
    session.sampling.call_graph = *configured_;
    session.sampling.call_graph.stack_bytes = stack_bytes_.value_or(configured_->stack_bytes);
    return;
  }
  session.sampling.call_graph = {events::CallGraph::Mode::dwarf, capture::fullest_stack_copy};
  session.sampling.default_frequency = unwinding_frequency;
  session.fits_stack_copies = true;
}

}  // namespace sonde::command
