#include "image/range_map.h"

#include <algorithm>
#include <queue>

namespace sonde::image {
namespace {

constexpr uint32_t no_range = UINT32_MAX;

}  // namespace

RangeMap::RangeMap(std::vector<NumberedRange> ranges) {
  std::ranges::sort(ranges, {}, &NumberedRange::start);
  std::priority_queue<std::pair<uint32_t, LinkAddress>> open;  // Number and end. Some below the top have ended.
  for (auto next = ranges.begin(); next != ranges.end() || !open.empty();) {
    const bool opens = next != ranges.end() && (open.empty() || next->start < open.top().second);
    const LinkAddress here = opens ? next->start : open.top().second;
    for (; next != ranges.end() && next->start == here; ++next) open.emplace(next->number, next->end);
    while (!open.empty() && open.top().second <= here) open.pop();
    const uint32_t number = open.empty() ? no_range : open.top().first;
    if (!numbers_.empty() && numbers_.back() == number) continue;
    starts_.push_back(here);
    numbers_.push_back(number);
  }
}

std::optional<uint32_t> RangeMap::View::find(LinkAddress address) const {
  const size_t last = std::ranges::upper_bound(starts, address) - starts.begin() - 1;
  if (last >= numbers.size() || numbers[last] == no_range) return std::nullopt;
  return numbers[last];
}

std::vector<NumberedRange> RangeMap::pieces() const {
  std::vector<NumberedRange> pieces;
  for (size_t index = 0; index + 1 < starts_.size(); ++index) {
    if (numbers_[index] != no_range) pieces.push_back({starts_[index], starts_[index + 1], numbers_[index]});
  }
  return pieces;
}

}  // namespace sonde::image
