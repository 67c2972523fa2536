// As IdTable, for many threads. Finding an item takes no lock and writes nothing, so threads do not slow each other.
#pragma once
#include <array>
#include <atomic>
#include <forward_list>
#include <mutex>
#include <optional>
#include <vector>

#include "base/prefetch.h"

namespace sonde {

class SharedIdTable {
 public:
  // `is_wanted(id)` compares a kept item. `add()` keeps a new one and returns its id, and may run on several threads.
  template <typename IsWanted, typename Add>
  uint32_t find_or_add(uint32_t hash, IsWanted is_wanted, Add add) {
    Shard& shard = shards_[shard_of(hash)];
    if (const auto id = shard.current().find(hash, is_wanted)) return *id;
    const std::lock_guard lock(shard.mutex);
    if (const auto id = shard.current().find(hash, is_wanted)) return *id;
    const uint32_t id = add();
    shard.insert({hash, id});
    return id;
  }

  // For fetching memory ahead of a look-up: where it will start, and the id that it will probably find.
  void prefetch(uint32_t hash) const { sonde::prefetch(&shards_[shard_of(hash)].current().at(hash)); }
  std::optional<uint32_t> guess(uint32_t hash) const {
    return shards_[shard_of(hash)].current().find(hash, [](uint32_t) { return true; });
  }

  // Frees what the table has outgrown. No other thread may be using it.
  void shed() {
    for (Shard& shard : shards_) {
      if (!shard.generations.empty()) shard.generations.erase_after(shard.generations.begin(), shard.generations.end());
    }
  }

 private:
  static constexpr int shard_bits = 5;
  static constexpr uint32_t vacant = UINT32_MAX;
  struct alignas(8) Slot {
    uint32_t hash = 0;
    uint32_t id = vacant;
  };

  struct Slots {
    explicit Slots(size_t size) : all(size) {}

    std::atomic<Slot>& at(size_t place) const { return all[place & (all.size() - 1)]; }
    template <typename IsWanted>
    std::optional<uint32_t> find(uint32_t hash, IsWanted is_wanted) const {
      for (size_t place = hash;; ++place) {
        const Slot slot = at(place).load(std::memory_order_acquire);
        if (slot.id == vacant) return std::nullopt;
        if (slot.hash == hash && is_wanted(slot.id)) return slot.id;
      }
    }
    void insert(Slot slot) const {
      size_t place = slot.hash;
      while (at(place).load(std::memory_order_relaxed).id != vacant) ++place;
      at(place).store(slot, std::memory_order_release);
    }

    mutable std::vector<std::atomic<Slot>> all;
  };

  struct Shard {
    const Slots& current() const { return *published.load(std::memory_order_acquire); }
    void insert(Slot slot) {
      if (const Slots& full = current(); 3 * ++used >= 2 * full.all.size()) {
        const Slots& larger = generations.emplace_front(2 * full.all.size());
        for (const Slot kept : full.all) {
          if (kept.id != vacant) larger.insert(kept);
        }
        published.store(&larger, std::memory_order_release);
      }
      current().insert(slot);
    }

    Slots first{16};
    std::atomic<const Slots*> published = &first;
    alignas(64) std::mutex mutex;
    size_t used = 0;
    std::forward_list<Slots> generations;  // Another thread may still be reading an outgrown one.
  };

  static size_t shard_of(uint32_t hash) { return hash >> (32 - shard_bits); }

  std::array<Shard, 1 << shard_bits> shards_;
};

}  // namespace sonde
