#include "analysis/cell_set.h"

#include <numeric>

namespace sonde::analysis {

uint32_t CellSet::number_for(CodeAspect::Identity identity, const Place& place) {
  const auto [found, is_new] = numbers_.try_emplace(identity, subjects_.size());
  if (is_new) subjects_.emplace_back(identity.first, place);
  return found->second;
}

std::vector<Cell> CellSet::finish(const std::function<Cell(uint64_t)>& describe, WorkerPool& pool) {
  return sort_cells([&](size_t number) { return describe(subjects_[number].first); }, pool);
}

std::vector<Cell> CellSet::finish(const CodeAspect& aspect, WorkerPool& pool) {
  return sort_cells([&](size_t number) { return aspect.describe(subjects_[number].second); }, pool);
}

std::vector<Cell> CellSet::sort_cells(const std::function<Cell(size_t)>& describe, WorkerPool& pool) {
  numbers_ = {};
  std::vector<Cell> described(subjects_.size());
  pool.for_each_of(described.size(), [&](size_t number) { described[number] = describe(number); });
  subjects_ = {};

  std::vector<uint32_t> order(described.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) { return described[a] < described[b]; });
  std::vector<Cell> cells;
  cells.reserve(described.size());
  indices_.resize(described.size());
  for (const uint32_t number : order) {
    if (cells.empty() || cells.back() != described[number]) cells.push_back(std::move(described[number]));
    indices_[number] = cells.size() - 1;
  }
  return cells;
}

}  // namespace sonde::analysis
