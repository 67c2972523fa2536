// The stacks behind one row, as a tree that is worked out only as far as it is opened.
#pragma once
#include <functional>

#include "analysis/profile.h"

namespace sonde::tui {

class StackTree {
 public:
  struct Line {
    std::string guides;  // The lines of the tree before it.
    uint32_t label = 0;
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
  struct Walker {
    const analysis::Step* steps;
    uint32_t size;
    uint32_t path;
  };
  // A stretch along which none of its stacks branches off or ends.
  struct Node {
    std::span<Walker> walkers;
    uint32_t begin = 0;
    uint32_t end = 0;
    analysis::Weight weight;
    uint64_t identity = 0;
    bool goes_on = true;
    std::optional<std::vector<uint32_t>> children;  // In nodes_, the heaviest first.
  };

  std::vector<uint32_t> children_of(uint32_t index);
  void measure_stretch(Node& node) const;

  const analysis::Profile& profile_;
  uint64_t least_period_;
  std::vector<Walker> walkers_;
  std::vector<Node> nodes_;  // The root, which has no steps, is the first.
};

}  // namespace sonde::tui
