// One row's stacks, merged into a tree. It is built from the distinct stacks, and only as far as it will be shown.
#pragma once
#include "profile/tables/call_tree_builder.h"

namespace sonde::profile {

struct CallNode {
  std::span<const Label> labels;  // A stretch along which no stack branches off or ends.
  Weight self;                    // Of the stacks that end here.
  Weight total;
  std::vector<CallNode> children;  // The heaviest first.

  uint64_t children_period() const { return total.period - self.period; }
};

// The row has a graph. The root has no labels.
CallNode build_call_tree(const Row& row, const Profile& profile, Pruning pruning);

}  // namespace sonde::profile
