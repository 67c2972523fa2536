// The distinct cells of one key. They are collected under provisional numbers, and sorted at the end.
#pragma once
#include "profile/keys/sort_key.h"

namespace sonde::profile {

class CellSet {
 public:
  void reserve(size_t most) { cells_.reserve(most); }

  // These return the provisional number. A set takes one of the two kinds.
  uint32_t add(uint64_t value, const std::function<Cell(uint64_t)>& describe);
  uint32_t add(const CodeSite& place, const CodeAspect& aspect);

  // Returns the cells in order and without repeats, and turns each provisional number into the index of its cell.
  std::vector<Cell> finish(std::span<uint32_t> numbers);

 private:
  absl::flat_hash_map<CodeAspect::Identity, uint32_t> numbers_;
  std::optional<std::pair<CodeAspect::Identity, uint32_t>> last_;
  std::vector<Cell> cells_;
};

}  // namespace sonde::profile
