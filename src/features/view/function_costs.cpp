#include "features/view/function_costs.h"

namespace sonde::features {
namespace {

// The innermost of the nodes that are at the sampled instruction: those from here up to the first that is not inlined.
// A wait is at the instruction that entered the kernel, if it has one.
uint32_t sampled_node(const profile::StackProfile& profile, uint32_t leaf) {
  using enum profile::StackFrame::Kind;
  const auto kind_of = [&](uint32_t node) { return profile.frames[profile.nodes[node].frame].kind; };
  if (kind_of(leaf) != waiting) return leaf;
  uint32_t node = profile.nodes[leaf].parent;
  while (node != 0 && kind_of(node) == kernel) node = profile.nodes[node].parent;
  return node != 0 ? node : profile.nodes[leaf].parent;
}

}  // namespace

FunctionCosts add_up_function(const profile::StackProfile& profile, std::vector<double> amounts,
                              std::span<const uint32_t> copies) {
  const std::vector<profile::StackProfile::Node>& nodes = profile.nodes;
  const auto is_wanted = [&](uint32_t node) { return node != 0 && copies[nodes[node].frame] != other_function; };
  const auto frame_of = [&](uint32_t node) -> const profile::StackFrame& { return profile.frames[nodes[node].frame]; };

  FunctionCosts costs;
  using Places = std::tuple<LineCost*, CopyCost*, CodeCost*>;
  absl::flat_hash_map<uint32_t, Places> known_places;
  const auto places_of = [&](uint32_t node) {
    const auto [known, is_new] = known_places.try_emplace(nodes[node].frame);
    if (!is_new) return known->second;
    const profile::StackFrame& frame = frame_of(node);
    CopyCost& copy = costs.copies[copies[nodes[node].frame]];
    return known->second = {&costs.files[frame.file][frame.line], &copy, &copy.instructions[frame.address]};
  };

  for (uint32_t leaf = 1; leaf < nodes.size(); ++leaf) {
    if (amounts[leaf] == 0) continue;
    uint32_t node = sampled_node(profile, leaf);
    while (node != 0 && !is_wanted(node) && frame_of(node).is_inlined) node = nodes[node].parent;
    if (is_wanted(node)) std::apply([&](auto*... cost) { ((cost->self += amounts[leaf]), ...); }, places_of(node));
  }

  std::vector<uint32_t> ends(nodes.size());
  for (uint32_t node = nodes.size() - 1; node > 0; --node) {
    ends[node] = std::max(ends[node], node + 1);
    ends[nodes[node].parent] = std::max(ends[nodes[node].parent], ends[node]);
    amounts[nodes[node].parent] += amounts[node];
  }
  for (uint32_t node = 1; node < nodes.size(); ++node) {
    const auto add_total = [&](CodeCost* cost) {
      if (node < cost->counted_until) return;
      cost->total += amounts[node];
      cost->counted_until = ends[node];
    };
    if (amounts[node] == 0) continue;
    if (is_wanted(node)) std::apply([&](auto*... cost) { (add_total(cost), ...); }, places_of(node));
    if (!is_wanted(nodes[node].parent)) continue;
    const profile::StackFrame& callee = frame_of(node);
    add_total(
        &std::get<LineCost*>(places_of(nodes[node].parent))->calls[{callee.name, callee.binary, callee.is_inlined}]);
  }
  return costs;
}

}  // namespace sonde::features
