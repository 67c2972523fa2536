// The stacks behind one row, as a tree that is worked out only as far as it is opened.
#pragma once
#include <functional>

#include "analysis/stack_walkers.h"

namespace sonde::tui {

class StackTree {
 public:
  struct Line {
    std::string guides;  // The lines of the tree before it.
    analysis::Label label = 0;
    uint64_t node = 0;  // Stands for its node, also across profiles.
    analysis::Weight weight;
    uint64_t parent_period = 0;
    bool starts_node = false;  // Otherwise it goes on from the line above, with the same weight.
    bool can_open = false;
    bool is_open = false;
  };
  // Whether a node is open, given what stands for it.
  using IsOpen = std::function<bool(uint64_t node)>;

  // Branches of less than `least_period` are left out. The row must have a graph.
  StackTree(const analysis::Profile& profile, const analysis::Row& row, uint64_t identity, uint64_t least_period);

  std::vector<Line> lines(const IsOpen& is_open);

 private:
  struct Node : analysis::Branch {
    uint64_t identity = 0;
    std::optional<std::vector<uint32_t>> children;  // In nodes_, the heaviest first.
  };

  std::vector<uint32_t> children_of(uint32_t index);

  const analysis::Profile& profile_;
  uint64_t least_period_;
  analysis::StackWalkers walkers_;
  std::vector<Node> nodes_;  // The root, which has no labels, is the first.
};

}  // namespace sonde::tui
