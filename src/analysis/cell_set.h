// The distinct cells of one key. Values are first collected under provisional numbers, and described once each.
#pragma once
#include "analysis/sort_key.h"

namespace sonde::analysis {

class CellSet {
 public:
  // These return the provisional number.
  uint32_t add(uint64_t value) { return number_for({value, 0}, {}); }
  uint32_t add(const Place& place, const CodeAspect& aspect) { return number_for(aspect.identify(place), place); }

  // Returns the cells, sorted and without repeats. Give the function that goes with what was added.
  std::vector<Cell> finish(const std::function<Cell(uint64_t)>& describe, WorkerPool& pool);
  std::vector<Cell> finish(const CodeAspect& aspect, WorkerPool& pool);

  // After finish: the index of a provisional number's cell.
  uint32_t operator[](uint32_t number) const { return indices_[number]; }

 private:
  uint32_t number_for(CodeAspect::Identity identity, const Place& place);
  std::vector<Cell> sort_cells(const std::function<Cell(size_t number)>& describe, WorkerPool& pool);

  absl::flat_hash_map<CodeAspect::Identity, uint32_t> numbers_;
  std::vector<std::pair<uint64_t, Place>> subjects_;
  std::vector<uint32_t> indices_;
};

}  // namespace sonde::analysis
