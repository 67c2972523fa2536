#include "tui/stack_tree.h"

#include <algorithm>
#include <ranges>

#include "tui/scene.h"

namespace sonde::tui {

StackTree::StackTree(const analysis::Profile& profile, const analysis::Row& row, uint64_t identity,
                     uint64_t least_period)
    : profile_(profile), least_period_(least_period) {
  Node root{.identity = identity};
  walkers_.reserve(profile.graphs[row.graph].size());
  for (const analysis::PathTail tail : profile.graphs[row.graph]) {
    const auto steps = profile.stacks[profile.paths[tail.path].stack].subspan(tail.start);
    walkers_.push_back({steps.data(), static_cast<uint32_t>(steps.size()), tail.path});
    root.weight += profile.paths[tail.path].weight;
  }
  root.walkers = walkers_;
  nodes_.push_back(std::move(root));
}

void StackTree::measure_stretch(Node& node) const {
  const Walker& first = node.walkers.front();
  node.end = first.size;
  uint32_t longest = 0;
  for (const Walker& walker : node.walkers) {
    uint32_t depth = node.begin + 1;
    while (depth < std::min(node.end, walker.size) && walker.steps[depth].label == first.steps[depth].label) ++depth;
    node.end = depth;
    longest = std::max(longest, walker.size);
  }
  node.goes_on = longest > node.end;
}

// A counting sort, as a row of a large profile has hundreds of thousands of stacks.
std::vector<uint32_t> StackTree::children_of(uint32_t index) {
  if (const auto& known = nodes_[index].children) return *known;
  const Node parent = nodes_[index];
  constexpr uint32_t ended = UINT32_MAX;
  struct Branch {
    uint32_t label;
    analysis::Weight weight;
    size_t size = 0;
    size_t start = 0;
  };
  std::vector<Branch> branches;
  absl::flat_hash_map<uint32_t, uint32_t> by_label;
  std::vector<uint32_t> taken(parent.walkers.size());
  for (size_t i = 0; i < taken.size(); ++i) {
    const Walker& walker = parent.walkers[i];
    const uint32_t label = walker.size > parent.end ? walker.steps[parent.end].label : ended;
    taken[i] = by_label.try_emplace(label, branches.size()).first->second;
    if (taken[i] == branches.size()) branches.push_back({label});
    branches[taken[i]].weight += profile_.paths[walker.path].weight;
    ++branches[taken[i]].size;
  }
  size_t end = 0;
  for (Branch& branch : branches) {
    end += branch.size;
    branch.start = end;
  }
  const std::vector<Walker> unsorted(parent.walkers.begin(), parent.walkers.end());
  for (size_t i = 0; i < taken.size(); ++i) parent.walkers[--branches[taken[i]].start] = unsorted[i];

  std::erase_if(branches,
                [&](const Branch& branch) { return branch.label == ended || branch.weight.period < least_period_; });
  std::ranges::sort(branches, {}, [](const Branch& branch) { return std::pair(~branch.weight.period, branch.label); });
  std::vector<uint32_t> children;
  children.reserve(branches.size());
  for (const Branch& branch : branches) {
    children.push_back(nodes_.size());
    measure_stretch(
        nodes_.emplace_back(Node{.walkers = parent.walkers.subspan(branch.start, branch.size),
                                 .begin = parent.end,
                                 .weight = branch.weight,
                                 .identity = cell_identity(profile_.labels[branch.label], parent.identity)}));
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
    const bool can_open = !next.is_whole && (node.goes_on || node.end > node.begin + 1);
    const bool opens = next.is_whole || (can_open && is_open(node.identity));
    const std::string below = next.guides + (next.is_last ? "  " : "│ ");
    for (uint32_t depth = node.begin; depth < (opens ? node.end : node.begin + 1); ++depth) {
      const bool starts = depth == node.begin;
      lines.push_back({starts ? next.guides + (next.is_last ? "└─" : "├─") : below,
                       node.walkers.front().steps[depth].label, node.identity, node.weight, next.parent_period, starts,
                       can_open && starts, opens});
    }
    if (opens && node.goes_on) add_children(next.node, below);
  }
  return lines;
}

}  // namespace sonde::tui
