#include "tui/stack_tree.h"

#include <algorithm>
#include <ranges>

#include "tui/scene.h"

namespace sonde::tui {

StackTree::StackTree(const profile::Profile& profile, const profile::Row& row, uint64_t identity, uint64_t min_period)
    : profile_(profile), min_period_(min_period), walkers_(row, profile), nodes_{{walkers_.root(), identity}} {}

std::vector<uint32_t> StackTree::children_of(uint32_t index) {
  if (const auto& known = nodes_[index].children) return *known;
  std::vector<uint32_t> children;
  for (const profile::Branch& branch : walkers_.split(nodes_[index], {min_period_}).branches) {
    children.push_back(nodes_.size());
    nodes_.push_back({branch, cell_identity(profile_.labels[branch.labels.front()], nodes_[index].identity)});
  }
  nodes_[index].children = children;
  return children;
}

std::vector<StackTree::Line> StackTree::lines(const IsOpen& is_open) {
  struct Pending {
    uint32_t node;
    std::string guides;
    uint64_t parent_period;
    bool is_last;
    bool is_whole;  // It has all that its row has, so there is nothing to choose between.
  };
  std::vector<Pending> pending;
  const auto add_children = [&](uint32_t parent, const std::string& guides) {
    const std::vector<uint32_t> children = children_of(parent);
    for (const uint32_t child : children | std::views::reverse)
      pending.push_back(
          {child, guides, nodes_[parent].weight.period, child == children.back(), parent == 0 && children.size() == 1});
  };
  add_children(0, {});

  std::vector<Line> lines;
  while (!pending.empty()) {
    const Pending next = std::move(pending.back());
    pending.pop_back();
    const Node node = nodes_[next.node];
    const bool can_open = !next.is_whole && (node.goes_on || node.labels.size() > 1);
    const bool opens = next.is_whole || (can_open && is_open(node.identity));
    const std::string below = next.guides + (next.is_last ? "  " : "│ ");
    for (size_t depth = 0; depth < (opens ? node.labels.size() : 1); ++depth) {
      const bool starts = depth == 0;
      lines.push_back({starts ? next.guides + (next.is_last ? "└─" : "├─") : below, node.labels[depth], node.identity,
                       node.weight, next.parent_period, starts, can_open && starts, opens});
    }
    if (opens && node.goes_on) add_children(next.node, below);
  }
  return lines;
}

}  // namespace sonde::tui
