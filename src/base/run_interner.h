// Gives each distinct run of numbers an id, from 0 up, and keeps one copy of it. For one thread at a time.
#pragma once
#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace sonde {

template <typename T>
class RunInterner {
 public:
  uint32_t intern(std::span<const T> run) {
    if (2 * size() >= slots_.size()) grow();
    const uint32_t hash = hash_of(run);
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.id == vacant) {
        slot = {hash, size()};
        items_.insert(items_.end(), run.begin(), run.end());
        ends_.push_back(items_.size());
        return slot.id;
      }
      if (slot.hash == hash && std::ranges::equal((*this)[slot.id], run)) return slot.id;
    }
  }

  uint32_t size() const { return ends_.size() - 1; }
  // Valid until the next run is added.
  std::span<const T> operator[](uint32_t id) const {
    return {items_.data() + ends_[id], items_.data() + ends_[id + 1]};
  }

 private:
  static constexpr uint32_t vacant = UINT32_MAX;
  struct Slot {
    uint32_t hash = 0;
    uint32_t id = vacant;
  };

  static uint32_t hash_of(std::span<const T> run) {
    uint64_t hash = run.size();
    for (const T item : run) hash = (std::rotl(hash, 23) ^ static_cast<uint64_t>(item)) * 0x9e3779b97f4a7c15;
    return hash >> 32;
  }

  void grow() {
    std::vector<Slot> larger(std::max<size_t>(64, 2 * slots_.size()));
    for (const Slot& slot : slots_) {
      size_t at = slot.hash;
      while (slot.id != vacant && larger[at & (larger.size() - 1)].id != vacant) ++at;
      if (slot.id != vacant) larger[at & (larger.size() - 1)] = slot;
    }
    slots_.swap(larger);
  }

  std::vector<Slot> slots_;
  std::vector<T> items_;
  std::vector<size_t> ends_{0};
};

}  // namespace sonde
