#include "image/unwind/undescribed_code.h"

#include "image/unwind/instruction_effect.h"

namespace sonde::image {
namespace {

void propose(FrameRule proposal, FrameRule& rule) {
  rule.has_frame_record |= proposal.has_frame_record;
  if (std::ranges::count(rule.proposals, proposal) == 0) rule.proposals.push_back(std::move(proposal));
}

}  // namespace

const FunctionStarts& UndescribedCode::starts() const {
  return starts_.get([this] {
    FunctionStarts starts = find_starts_();
    starts.others.insert(starts.others.end(), starts.called.begin(), starts.called.end());
    for (std::vector<LinkAddress>* list : {&starts.called, &starts.others}) {
      std::ranges::sort(*list);
      list->erase(std::ranges::unique(*list).begin(), list->end());
      list->shrink_to_fit();
    }
    return starts;
  });
}

FrameRule UndescribedCode::rule_at(LinkedBytes code, LinkAddress address, bool is_caller,
                                   std::optional<LinkAddress> start, LinkAddress earliest) const {
  FrameRule rule{.kind = FrameRule::Kind::undescribed};
  if (std::optional<WayOut> out = trace_way_out(cpu_, code, address)) {
    propose(std::move(out->rule), rule);
    rule.is_certain = out->is_certain && !is_caller;  // A caller's own call may be one that never returns.
    if (rule.is_certain && !start) return rule;
  }
  if (!start) {
    add_ways_in(code, address, is_caller, earliest, rule);
    return rule;
  }
  for (FrameRule& way_in : trace_way_in(cpu_, code, *start, address, [](LinkAddress) { return StartKind::none; }))
    propose(std::move(way_in), rule);
  return rule;
}

// The nearest start need not be the function's: each instruction of an interpreter may have a symbol of its own.
void UndescribedCode::add_ways_in(LinkedBytes code, LinkAddress address, bool is_caller, LinkAddress earliest,
                                  FrameRule& rule) const {
  constexpr int max_tries = 600, max_finds = 3;
  const auto& [called, all] = starts();
  const auto start_at = [&called = called, &all = all](LinkAddress at) {
    if (!std::ranges::binary_search(all, at)) return StartKind::none;
    return std::ranges::binary_search(called, at) ? StartKind::called : StartKind::likely;
  };
  auto start = std::ranges::upper_bound(all, address - uint64_t{is_caller});
  for (int tries = 0, finds = 0; start != all.begin() && start[-1] >= earliest; ++tries) {
    if (tries == max_tries || finds == max_finds) return;
    --start;
    const Reach& reach = reach_of(code, *start);
    if (reach.contains(address - uint64_t{is_caller}) || reach.is_open) {
      std::vector<FrameRule> ways = trace_way_in(cpu_, code, *start, address, start_at);
      finds += !ways.empty();
      for (FrameRule& way_in : ways) propose(std::move(way_in), rule);
    }
    if (start_at(*start) == StartKind::called) return;
  }
}

bool UndescribedCode::makes_frame(LinkedBytes code, CodeRange function) const {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = makes_frame_.try_emplace(function.start, false);
  for (LinkAddress at = function.start; is_new && !known->second && at - function.start < function.size;) {
    const InstructionEffect effect = decode_effect(cpu_, code.from(at));
    if (effect.length == 0) break;
    known->second = effect.writes(register_roles(cpu_).stack_pointer) ||
                    (cpu_ == UnwindCpu::arm64 && effect.flow == InstructionEffect::Flow::calls);
    at = at + effect.length;
  }
  return known->second;
}

bool UndescribedCode::is_start_up_code(LinkedBytes code, LinkAddress entry_point, LinkAddress address) const {
  using Flow = InstructionEffect::Flow;
  constexpr uint64_t longest_start_up_code = 160;
  if (address - entry_point > longest_start_up_code) return false;
  for (LinkAddress at = entry_point;;) {
    const InstructionEffect effect = decode_effect(cpu_, code.from(at));
    at = at + effect.length;
    if (at > address) return true;
    const bool is_short_skip = effect.flow == Flow::jumps && effect.distance >= 0 && effect.distance <= 16;
    if (effect.flow != Flow::goes_on && effect.flow != Flow::may_jump && effect.flow != Flow::calls && !is_short_skip)
      return false;
    // Its last call never returns, and the function that it calls may come next.
    if (effect.is_direct && effect.flow == Flow::calls && effect.distance >= 0 && at + effect.distance <= address)
      return false;
  }
}

const Reach& UndescribedCode::reach_of(LinkedBytes code, LinkAddress start) const {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = reaches_.try_emplace(start);
  if (is_new) known->second = trace_reach(cpu_, code, start);
  return known->second;
}

}  // namespace sonde::image
