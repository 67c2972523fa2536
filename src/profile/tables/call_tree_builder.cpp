#include "profile/tables/call_tree_builder.h"

#include <absl/container/flat_hash_map.h>

namespace sonde::profile {
namespace {

constexpr Label no_label = UINT32_MAX;
constexpr size_t walkers_ahead = 12;

struct Group {
  Label label;
  Weight weight;
  size_t size = 0;
  size_t start = 0;
};

Branch follow(std::span<Walker> walkers, const Weight& weight, uint32_t begin) {
  const Walker& first = walkers.front();
  uint32_t end = first.size, longest = 0;
  for (size_t i = 0; i < walkers.size(); ++i) {
    prefetch(walkers[std::min(i + walkers_ahead, walkers.size() - 1)].labels + begin + 1);
    const Walker& walker = walkers[i];
    longest = std::max(longest, walker.size);
    const uint32_t limit = std::min(end, walker.size);
    for (end = begin + 1; end < limit && walker.labels[end] == first.labels[end];) ++end;
  }
  return {walkers, weight, begin, end, longest > end};
}

// A counting sort by the label at `depth`, as a row of a large profile has hundreds of thousands of stacks.
std::vector<Group> sort_into_groups(std::span<Walker> walkers, uint32_t depth, std::span<const Path> paths) {
  std::vector<Group> groups;
  absl::flat_hash_map<Label, uint32_t> by_label;
  std::vector<uint32_t> taken(walkers.size());
  uint32_t last = 0;
  for (size_t i = 0; i < walkers.size(); ++i) {
    const Walker& later = walkers[std::min(i + walkers_ahead, walkers.size() - 1)];
    prefetch(later.labels + depth);
    prefetch(&paths[later.path]);
    const Label label = walkers[i].size > depth ? walkers[i].labels[depth] : no_label;
    if (groups.empty() || groups[last].label != label) last = by_label.try_emplace(label, groups.size()).first->second;
    if (last == groups.size()) groups.push_back({label});
    groups[last].weight += paths[walkers[i].path].weight;
    ++groups[last].size;
    taken[i] = last;
  }
  size_t end = 0;
  for (Group& group : groups) group.start = end += group.size;
  const std::vector<Walker> unsorted(walkers.begin(), walkers.end());
  for (size_t i = unsorted.size(); i-- > 0;) walkers[--groups[taken[i]].start] = unsorted[i];
  return groups;
}

}  // namespace

StackWalkers::StackWalkers(const Row& row, const Profile& profile) : profile_(profile) {
  walkers_.reserve(profile.graphs[row.graph].size());
  const std::span<const PathTail> tails = profile.graphs[row.graph];
  for (size_t i = 0; i < tails.size(); ++i) {
    prefetch(&profile.paths[tails[std::min(i + walkers_ahead, tails.size() - 1)].path]);
    const PathTail tail = tails[i];
    const Path& path = profile.paths[tail.path];
    const std::span<const Label> labels = profile.stacks[path.stack].subspan(tail.start);
    walkers_.push_back({labels.data(), static_cast<uint32_t>(labels.size()), tail.path});
    total_ += path.weight;
  }
}

Fork StackWalkers::split(const Branch& branch, Pruning pruning) {
  if (!branch.goes_on) return {branch.weight};
  std::vector<Group> groups = sort_into_groups(branch.walkers, branch.end, profile_.paths);
  Fork fork;
  if (const auto ended = std::ranges::find(groups, no_label, &Group::label); ended != groups.end())
    fork.ended = ended->weight;
  const auto going_on = static_cast<double>(branch.weight.period - fork.ended.period);
  const uint64_t least = std::max(pruning.min_period, static_cast<uint64_t>(going_on * pruning.min_share));
  std::erase_if(groups, [&](const Group& group) { return group.label == no_label || group.weight.period < least; });
  std::ranges::sort(groups, {}, [](const Group& group) { return std::pair(~group.weight.period, group.label); });
  fork.branches.reserve(groups.size());
  for (const Group& group : groups)
    fork.branches.push_back(follow(branch.walkers.subspan(group.start, group.size), group.weight, branch.end));
  return fork;
}

}  // namespace sonde::profile
