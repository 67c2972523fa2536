#include "analysis/cell_set.h"

#include "analysis/permute.h"

namespace sonde::analysis {

uint32_t CellSet::add(uint64_t value) {
  const auto [found, is_new] = numbers_.try_emplace({value, 0}, values_.size());
  if (is_new) values_.push_back(value);
  return found->second;
}

uint32_t CellSet::add(const Place& place, const CodeAspect& aspect) {
  const CodeAspect::Identity identity = aspect.identify(place);
  if (last_ && last_->first == identity) return last_->second;
  // An address in no function seldom comes twice, and sorting finds those that do.
  const bool is_lone = aspect.needs_function && !place.site.function;
  const uint32_t number = is_lone ? places_.size() : numbers_.try_emplace(identity, places_.size()).first->second;
  if (number == places_.size()) places_.push_back(place);
  last_ = {identity, number};
  return number;
}

void CellSet::describe(const std::function<Cell(uint64_t)>& describe_value, WorkerPool& pool) {
  cells_.resize(values_.size());
  pool.for_each_of(cells_.size(), [&](size_t number) { cells_[number] = describe_value(values_[number]); });
}

void CellSet::describe(const CodeAspect& aspect, WorkerPool& pool) {
  const std::vector<Place> places = std::move(places_);
  cells_.resize(places.size());
  pool.for_each_of(cells_.size(), [&](size_t number) {
    cells_[number] = aspect.describe(places[number]);
    cells_[number].code = places[number].start();
  });
}

std::vector<Cell> CellSet::take_cells() {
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

  std::vector<uint32_t> order, repeats;
  indices_.resize(briefs.size());
  for (size_t i = 0; i < briefs.size(); ++i) {
    (i > 0 && compare(briefs[i - 1], briefs[i]) == 0 ? repeats : order).push_back(briefs[i].number);
    indices_[briefs[i].number] = order.size() - 1;
  }
  const size_t distinct = order.size();
  order.insert(order.end(), repeats.begin(), repeats.end());
  permute(cells_, std::move(order));
  cells_.resize(distinct);
  return std::move(cells_);
}

}  // namespace sonde::analysis
