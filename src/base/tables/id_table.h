// Hash tables whose items lie side by side, in the order in which they were first met. Items that are met together
// tend to be used together, so going through them later stays in the cache. For one thread at a time.
#pragma once
#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/prefetch.h"
#include "base/tables/growing_array.h"

namespace sonde {

inline uint64_t mix_words(uint64_t first, uint64_t second) {
  const __uint128_t product = __uint128_t{first ^ 0x9e3779b97f4a7c15} * (second ^ 0xe7037ed1a0b428db);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

inline uint32_t hash_words(uint64_t first, uint64_t second) {
  const uint64_t mixed = mix_words(first, second);
  return mixed ^ mixed >> 32;
}

// From hashes to the ids of items that the caller keeps.
class IdTable {
 public:
  // `is_wanted(id)` compares a kept item. `add()` keeps a new one, and returns its id.
  template <typename IsWanted, typename Add>
  uint32_t find_or_add(uint32_t hash, IsWanted is_wanted, Add add) {
    if (3 * used_ >= 2 * slots_.size()) [[unlikely]]
      grow();
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.id == vacant) {
        ++used_;
        slot = {hash, static_cast<uint32_t>(add())};
        return slot.id;
      }
      if (slot.hash == hash && is_wanted(slot.id)) return slot.id;
    }
  }

  void clear() {
    std::ranges::fill(slots_, Slot());
    used_ = 0;
  }

  // For fetching memory ahead of a look-up: where it will start, and the id that it will probably find, or 0.
  void prefetch(uint32_t hash) const { sonde::prefetch(slots_.data() + (hash & (slots_.size() - 1))); }
  uint32_t guess(uint32_t hash) const {
    for (size_t at = hash;; ++at) {
      const Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.id == vacant) return 0;
      if (slot.hash == hash) return slot.id;
    }
  }

 private:
  static constexpr uint32_t vacant = UINT32_MAX;
  struct Slot {
    uint32_t hash = 0;
    uint32_t id = vacant;
  };

  [[gnu::noinline]] void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    for (const Slot& slot : old) {
      if (slot.id == vacant) continue;
      size_t at = slot.hash;
      while (slots_[at & (slots_.size() - 1)].id != vacant) ++at;
      slots_[at & (slots_.size() - 1)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  size_t used_ = 0;
};

// The key has a member hash().
template <typename Key, typename Value>
class DenseMap {
 public:
  Value& operator[](const Key& key) {
    const auto add = [&] {
      entries_.push_back({key, Value()});
      return entries_.size() - 1;
    };
    return entries_[ids_.find_or_add(key.hash(), [&](uint32_t id) { return entries_[id].first == key; }, add)].second;
  }
  // As `+=` for each in turn, but their waits for memory overlap.
  [[gnu::flatten]] void add_all(std::span<const std::pair<Key, Value>> more) {
    for (const auto& [key, value] : more) ids_.prefetch(key.hash());
    for (const auto& [key, value] : more) prefetch_whole(entries_.begin() + ids_.guess(key.hash()));
    for (const auto& [key, value] : more) (*this)[key] += value;
  }

  // Calls `change(key)` for each, and adds up the values whose keys are then equal. It needs no more memory.
  template <typename Change>
  void change_keys(Change change) {
    constexpr size_t ahead = 16;
    for (auto& entry : entries_) change(entry.first);
    ids_.clear();
    size_t kept = 0;
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (i + ahead < entries_.size()) ids_.prefetch(entries_[i + ahead].first.hash());
      const std::pair<Key, Value> entry = entries_[i];
      const auto add = [&] {
        entries_[kept] = {entry.first, Value()};
        return kept++;
      };
      const auto is_wanted = [&](uint32_t id) { return entries_[id].first == entry.first; };
      entries_[ids_.find_or_add(entry.first.hash(), is_wanted, add)].second += entry.second;
    }
    entries_.truncate(kept);
  }

  std::span<const std::pair<Key, Value>> entries() const { return entries_; }
  GrowingArray<std::pair<Key, Value>> take_entries() { return std::exchange(*this, {}).entries_; }

 private:
  IdTable ids_;
  GrowingArray<std::pair<Key, Value>> entries_;
};

}  // namespace sonde
