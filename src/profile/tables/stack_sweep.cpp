#include "profile/tables/stack_sweep.h"

#include "profile/keys/permute.h"

namespace sonde::profile {

// One frame at a time, and only among those that are equal so far.
void sort_by_stack(MergedHistogram::Part& part, bool from_root) {
  struct Keyed {
    uint32_t key;
    uint32_t entry;
  };
  struct Tie {
    std::span<Keyed> items;
    size_t level;
  };
  constexpr size_t levels_before_stack = 2;
  constexpr uint32_t ended = UINT32_MAX;
  const auto key_at = [&](const MergedKey& key, size_t level) {
    if (level < levels_before_stack) return level == 0 ? key.event : key.context;
    const std::span<const uint32_t> stack = part.stacks[key.stack];
    const size_t depth = level - levels_before_stack;
    return depth < stack.size() ? stack[from_root ? stack.size() - 1 - depth : depth] : ended;
  };

  std::vector<Keyed> all(part.entries.size());
  for (uint32_t i = 0; i < all.size(); ++i) all[i].entry = i;
  for (std::vector<Tie> ties{{all, 0}}; !ties.empty();) {
    const auto [items, level] = ties.back();
    ties.pop_back();
    for (Keyed& item : items) item.key = key_at(part.entries[item.entry].first, level);
    if (!std::ranges::is_sorted(items, {}, &Keyed::key)) std::ranges::sort(items, {}, &Keyed::key);
    for (auto first = items.begin(), last = first; first != items.end() && first->key != ended; first = last) {
      last = std::find_if(first, items.end(), [&](const Keyed& item) { return item.key != first->key; });
      if (last - first > 2) ties.push_back({{first, last}, level + 1});
    }
  }
  std::vector<uint32_t> order(all.size());
  std::ranges::transform(all, order.begin(), &Keyed::entry);
  permute(part.entries, std::move(order));
}

}  // namespace sonde::profile
