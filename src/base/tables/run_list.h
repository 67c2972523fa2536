// Many short runs of items in one array, numbered from 0 up.
#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "base/prefetch.h"

namespace sonde {

template <typename T>
class RunList {
 public:
  // Returns its number.
  uint32_t add(std::span<const T> run) {
    items_.insert(items_.end(), run.begin(), run.end());
    return end_run();
  }
  // For making a run item by item.
  void add_item(const T& item) { items_.push_back(item); }
  uint32_t end_run() {
    ends_.push_back(items_.size());
    return size() - 1;
  }

  void reserve(size_t runs, size_t items) {
    ends_.reserve(runs + 1);
    items_.reserve(items);
  }
  void clear() {
    items_.clear();
    ends_.resize(1);
  }

  uint32_t size() const { return ends_.size() - 1; }
  // These are valid until more is added.
  std::span<const T> operator[](uint32_t number) const {
    return {items_.data() + ends_[number], items_.data() + ends_[number + 1]};
  }
  std::span<const T> items() const { return items_; }

  // The second needs what the first fetches.
  void prefetch_bounds(uint32_t number) const { prefetch(&ends_[number]); }
  void prefetch_items(uint32_t number) const { prefetch(items_.data() + ends_[number]); }

 private:
  std::vector<T> items_;
  std::vector<size_t> ends_{0};
};

}  // namespace sonde
