// The distinct cells of one key. Values are first collected under provisional numbers, and described once each.
#pragma once
#include "analysis/sort_key.h"

namespace sonde::analysis {

class CellSet {
 public:
  // These return the provisional number. Use one of them, and then the `describe` that goes with it.
  uint32_t add(uint64_t value);
  uint32_t add(const Place& place, const CodeAspect& aspect);

  void describe(const std::function<Cell(uint64_t)>& describe_value, WorkerPool& pool);
  void describe(const CodeAspect& aspect, WorkerPool& pool);
  // Sorted, and without repeats.
  std::vector<Cell> take_cells();

  // Afterwards: the index of a provisional number's cell.
  uint32_t operator[](uint32_t number) const { return indices_[number]; }

 private:
  absl::flat_hash_map<CodeAspect::Identity, uint32_t> numbers_;
  std::optional<std::pair<CodeAspect::Identity, uint32_t>> last_;
  std::vector<uint64_t> values_;
  std::vector<Place> places_;
  std::vector<Cell> cells_;
  std::vector<uint32_t> indices_;
};

}  // namespace sonde::analysis
