// Many short runs of items in one array, numbered from 0 up.
#pragma once
#include <cstdint>
#include <span>

#include "base/prefetch.h"
#include "base/tables/growing_array.h"

namespace sonde {

template <typename T>
class RunList {
 public:
  RunList() { ends_.push_back(0); }

  // Returns its number.
  uint32_t add(std::span<const T> run) {
    items_.append(run);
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
    items_.truncate(0);
    ends_.truncate(1);
  }

  uint32_t size() const { return ends_.size() - 1; }
  // These are valid until more is added.
  std::span<const T> operator[](uint32_t number) const {
    return {items_.begin() + ends_[number], items_.begin() + ends_[number + 1]};
  }
  std::span<const T> items() const { return items_; }

  // The second needs what the first fetches.
  void prefetch_bounds(uint32_t number) const { prefetch(&ends_[number]); }
  void prefetch_items(uint32_t number) const { prefetch(items_.begin() + ends_[number]); }

 private:
  GrowingArray<T> items_;
  GrowingArray<size_t> ends_;
};

}  // namespace sonde
