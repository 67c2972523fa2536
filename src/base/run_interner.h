// Gives each distinct run of small items an id, from 0 up, and keeps one copy of it. For one thread at a time.
#pragma once
#include <bit>
#include <cstring>
#include <span>

#include "base/id_table.h"

namespace sonde {

template <typename T>
class RunInterner {
  static_assert(sizeof(T) <= 8 && std::has_unique_object_representations_v<T>);

 public:
  uint32_t intern(std::span<const T> run) {
    const auto add = [&] {
      items_.insert(items_.end(), run.begin(), run.end());
      ends_.push_back(items_.size());
      return size() - 1;
    };
    return ids_.find_or_add(hash_of(run), [&](uint32_t id) { return std::ranges::equal((*this)[id], run); }, add);
  }

  uint32_t size() const { return ends_.size() - 1; }
  // Valid until the next run is added.
  std::span<const T> operator[](uint32_t id) const {
    return {items_.data() + ends_[id], items_.data() + ends_[id + 1]};
  }

 private:
  static uint32_t hash_of(std::span<const T> run) {
    uint64_t hash = 0;
    for (const T& item : run) {
      uint64_t word = 0;
      std::memcpy(&word, &item, sizeof item);
      hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash_words(hash, run.size());
  }

  IdTable ids_;
  std::vector<T> items_;
  std::vector<size_t> ends_{0};
};

}  // namespace sonde
