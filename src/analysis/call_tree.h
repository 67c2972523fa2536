// One row's stacks, merged into a tree. It is built from the distinct stacks, and only as far as it will be shown.
#pragma once
#include "analysis/profile.h"

namespace sonde::analysis {

struct CallNode {
  std::span<const Step> steps;  // A stretch along which no stack branches off or ends.
  Weight self;                  // Of the stacks that end here.
  Weight total;
  std::vector<CallNode> children;  // The heaviest first.

  uint64_t children_period() const { return total.period - self.period; }
};

struct Pruning {
  uint64_t least_period = 0;
  double least_share = 0;  // Of the period that a node shares with its siblings.
};

// The row has a graph. The root has no steps.
CallNode build_call_tree(const Row& row, const Profile& profile, Pruning pruning);

}  // namespace sonde::analysis
