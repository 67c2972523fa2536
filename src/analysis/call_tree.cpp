#include "analysis/call_tree.h"

namespace sonde::analysis {
namespace {

// What is left of one stack.
struct Walker {
  std::span<const Step> rest;
  const Weight* weight;
};

// The walkers, which all start with one label, move on together as far as they agree.
std::span<const Step> walk_together(std::span<Walker> walkers) {
  std::span<const Step> shared = walkers.front().rest;
  for (const Walker& walker : walkers)
    shared = {shared.begin(), std::ranges::mismatch(shared, walker.rest, {}, &Step::label, &Step::label).in1};
  for (Walker& walker : walkers) walker.rest = walker.rest.subspan(shared.size());
  return shared;
}

}  // namespace

CallNode build_call_tree(const Row& row, const Profile& profile, Pruning pruning) {
  CallNode root;
  std::vector<Walker> all;
  all.reserve(profile.graphs[row.graph].size());
  for (const PathTail tail : profile.graphs[row.graph]) {
    const Path& path = profile.paths[tail.path];
    all.push_back({profile.stacks[path.stack].subspan(tail.start), &path.weight});
    root.total += path.weight;
  }

  std::vector<std::pair<CallNode*, std::span<Walker>>> pending{{&root, all}};
  std::vector<std::pair<Weight, std::span<Walker>>> branches;
  while (!pending.empty()) {
    const auto [node, walkers] = pending.back();
    pending.pop_back();
    const auto going_on = std::ranges::partition(walkers, [](const Walker& walker) { return walker.rest.empty(); });
    for (const Walker& ended : std::span(walkers.begin(), going_on.begin())) node->self += *ended.weight;
    std::ranges::sort(going_on, {}, [](const Walker& walker) { return walker.rest.front().label; });

    const auto relative = static_cast<uint64_t>(static_cast<double>(node->children_period()) * pruning.least_share);
    branches.clear();
    for (auto first = going_on.begin(), last = first; first != going_on.end(); first = last) {
      Weight weight;
      for (; last != going_on.end() && last->rest.front().label == first->rest.front().label; ++last)
        weight += *last->weight;
      if (weight.period >= std::max(pruning.least_period, relative))
        branches.emplace_back(weight, std::span(first, last));
    }
    std::ranges::stable_sort(branches, std::greater(), [](const auto& branch) { return branch.first.period; });
    node->children.reserve(branches.size());
    for (const auto& [weight, followers] : branches) {
      pending.emplace_back(&node->children.emplace_back(CallNode{walk_together(followers), {}, weight}), followers);
    }
  }
  return root;
}

}  // namespace sonde::analysis
