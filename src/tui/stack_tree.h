// The stacks behind one row, as a tree that is worked out only as far as it is opened.
#pragma once
#include <functional>

#include "profile/tables/call_tree_builder.h"

namespace sonde::tui {

class StackTree {
 public:
  struct Line {
    std::string guides;  // The lines of the tree before it.
    profile::Label label = 0;
    uint64_t node = 0;  // Stands for its node, also across profiles.
    profile::Weight weight;
    uint64_t parent_period = 0;
    bool starts_node = false;  // Otherwise it goes on from the line above, with the same weight.
    bool can_open = false;
    bool is_open = false;
  };
  // Whether a node is open, given what stands for it.
  using IsOpen = std::function<bool(uint64_t node)>;

  // Branches of less than `min_period` are left out. The row must have a graph.
  StackTree(const profile::Profile& profile, const profile::Row& row, uint64_t identity, uint64_t min_period);

  std::vector<Line> lines(const IsOpen& is_open);

 private:
  struct Node : profile::Branch {
    uint64_t identity = 0;
    std::optional<std::vector<uint32_t>> children;  // In nodes_, the heaviest first.
  };

  std::vector<uint32_t> children_of(uint32_t index);

  const profile::Profile& profile_;
  uint64_t min_period_;
  profile::StackWalkers walkers_;
  std::vector<Node> nodes_;  // The root, which has no labels, is the first.
};

}  // namespace sonde::tui
