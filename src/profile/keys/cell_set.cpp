#include "profile/keys/cell_set.h"

#include "profile/keys/permute.h"

namespace sonde::profile {

uint32_t CellSet::add(uint64_t value, const std::function<Cell(uint64_t)>& describe) {
  const auto [found, is_new] = numbers_.try_emplace({value, 0}, cells_.size());
  if (is_new) cells_.push_back(describe(value));
  return found->second;
}

uint32_t CellSet::add(const CodeSite& place, const CodeAspect& aspect) {
  const CodeAspect::Identity identity = aspect.identify(place);
  if (last_ && last_->first == identity) return last_->second;
  // An address in no function seldom comes twice, and sorting finds those that do.
  const bool is_lone = aspect.needs_function && !place.site.function;
  const uint32_t number = is_lone ? cells_.size() : numbers_.try_emplace(identity, cells_.size()).first->second;
  if (number == cells_.size()) cells_.emplace_back(aspect.describe(place)).code = place.start();
  last_ = {identity, number};
  return number;
}

std::vector<Cell> CellSet::finish(std::span<uint32_t> numbers) {
  struct Brief {
    int64_t rank;
    uint64_t lead;
    uint32_t number;
  };
  std::vector<Brief> briefs(cells_.size());
  for (uint32_t i = 0; i < briefs.size(); ++i) briefs[i] = {cells_[i].rank, cells_[i].lead(), i};
  const auto compare = [&](const Brief& a, const Brief& b) {
    if (a.rank != b.rank) return a.rank <=> b.rank;
    return a.lead != b.lead ? a.lead <=> b.lead : cells_[a.number] <=> cells_[b.number];
  };
  std::ranges::sort(briefs, [&](const Brief& a, const Brief& b) { return compare(a, b) < 0; });

  std::vector<uint32_t> order, repeats, indices(briefs.size());
  order.reserve(briefs.size());
  for (size_t i = 0; i < briefs.size(); ++i) {
    (i > 0 && compare(briefs[i - 1], briefs[i]) == 0 ? repeats : order).push_back(briefs[i].number);
    indices[briefs[i].number] = order.size() - 1;
  }
  for (uint32_t& number : numbers) number = indices[number];

  const size_t distinct = order.size();
  order.insert(order.end(), repeats.begin(), repeats.end());
  permute(cells_, std::move(order));
  cells_.resize(distinct);
  return std::move(cells_);
}

}  // namespace sonde::profile
