#include "profile/tables/call_tree_builder.h"

#include <absl/container/flat_hash_map.h>

namespace sonde::profile {

StackWalkers::StackWalkers(const Row& row, const Profile& profile) : profile_(profile), walkers_(1) {
  walkers_.front().reserve(profile.graphs[row.graph].size());
  for (const PathTails tails : profile.graphs[row.graph]) cut(tails, 0, walkers_.front());
  for (const Walker& walker : walkers_.front()) total_ += walker.weight;
}

// Into walkers that each have one label at `depth`, or end there.
void StackWalkers::cut(PathTails tails, uint32_t depth, std::vector<Walker>& pieces) const {
  for (uint32_t next = tails.first, end = next + tails.count; next < end;) {
    const Path& first = profile_.paths[next];
    const std::span<const Label> labels = profile_.stacks[first.stack];
    prefetch(labels.data() + tails.start + depth);
    Walker& piece = pieces.emplace_back();
    piece = {{next, 1, tails.start},
             static_cast<uint32_t>(labels.size() - tails.start),
             labels.data() + tails.start,
             first.weight};
    for (++next; next < end && profile_.paths[next].shared > tails.start + depth; ++next) {
      ++piece.tails.count;
      piece.common = std::min(piece.common, profile_.paths[next].shared - tails.start);
      piece.weight += profile_.paths[next].weight;
    }
  }
}

bool StackWalkers::is_longer(const Walker& walker, uint32_t depth) const {
  const auto is_long = [&](const Path& path) {
    return profile_.stacks[path.stack].size() > walker.tails.start + depth;
  };
  return walker.common > depth ||
         std::ranges::any_of(std::span(profile_.paths).subspan(walker.tails.first, walker.tails.count), is_long);
}

Branch StackWalkers::follow(std::vector<Walker> walkers, const Weight& weight, uint32_t begin) {
  const Label* labels = walkers.front().labels;
  uint32_t end = UINT32_MAX;
  for (const Walker& walker : walkers) {
    const uint32_t limit = std::min(end, walker.common);
    for (end = begin + 1; end < limit && walker.labels[end] == labels[end];) ++end;
  }
  const bool goes_on = std::ranges::any_of(walkers, [&](const Walker& walker) { return is_longer(walker, end); });
  if (goes_on) walkers_.push_back(std::move(walkers));
  return {{labels + begin, labels + end}, weight, end, static_cast<uint32_t>(walkers_.size() - 1), goes_on};
}

Fork StackWalkers::split(const Branch& branch, Pruning pruning) {
  if (!branch.goes_on) return {branch.weight};
  std::vector<Walker> walkers = std::move(walkers_[branch.walkers]);
  for (size_t i = walkers.size(); i-- > 0;) {
    if (walkers[i].common > branch.end || walkers[i].tails.count == 1) continue;
    cut(walkers[i].tails, branch.end, walkers);
    walkers[i] = walkers.back();
    walkers.pop_back();
  }

  struct Group {
    Label label;
    Weight weight;
    size_t size = 0;
    std::vector<Walker> walkers;  // Only if it is large enough.
  };
  Fork fork;
  std::vector<Group> groups;
  absl::flat_hash_map<Label, uint32_t> by_label;
  std::vector<uint32_t> taken;
  taken.reserve(walkers.size());
  uint32_t last = 0;
  for (const Walker& walker : walkers) {
    if (walker.common <= branch.end) {
      fork.ended += walker.weight;
      continue;
    }
    const Label label = walker.labels[branch.end];
    if (groups.empty() || groups[last].label != label) last = by_label.try_emplace(label, groups.size()).first->second;
    if (last == groups.size()) groups.push_back({label});
    groups[last].weight += walker.weight;
    ++groups[last].size;
    taken.push_back(last);
  }

  const auto going_on = static_cast<double>(branch.weight.period - fork.ended.period);
  const uint64_t least = std::max(pruning.min_period, static_cast<uint64_t>(going_on * pruning.min_share));
  for (auto number = taken.begin(); const Walker& walker : walkers) {
    if (walker.common <= branch.end) continue;
    Group& group = groups[*number++];
    if (group.weight.period < least) continue;
    group.walkers.reserve(group.size);
    group.walkers.push_back(walker);
  }
  std::erase_if(groups, [](const Group& group) { return group.walkers.empty(); });
  std::ranges::sort(groups, {}, [](const Group& group) { return std::pair(~group.weight.period, group.label); });
  fork.branches.reserve(groups.size());
  for (Group& group : groups) fork.branches.push_back(follow(std::move(group.walkers), group.weight, branch.end));
  return fork;
}

}  // namespace sonde::profile
