#include "profile/tables/call_tree.h"

namespace sonde::profile {

CallNode build_call_tree(const Row& row, const Profile& profile, Pruning pruning) {
  StackWalkers walkers(row, profile);
  CallNode root{.total = walkers.root().weight};
  std::vector<std::pair<CallNode*, Branch>> pending{{&root, walkers.root()}};
  while (!pending.empty()) {
    const auto [node, branch] = pending.back();
    pending.pop_back();
    const Fork fork = walkers.split(branch, pruning);
    node->self = fork.ended;
    node->children.reserve(fork.branches.size());
    for (const Branch& child : fork.branches)
      pending.emplace_back(&node->children.emplace_back(CallNode{child.labels, {}, child.weight}), child);
  }
  return root;
}

}  // namespace sonde::profile
