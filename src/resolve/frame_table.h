// Interns frames, and names each distinct one once, when first asked. Safe across threads.
#pragma once
#include <array>
#include <deque>
#include <mutex>

#include "base/tables/shared_id_table.h"
#include "resolve/frame.h"

namespace sonde::resolve {

class FrameTable {
 public:
  explicit FrameTable(bool demangle = true) : demangle_(demangle) {}
  ~FrameTable();

  FrameId intern(const FrameKey& key);
  size_t size() const { return size_; }
  void shed() { frame_ids_.shed(); }  // Saves memory. Only while no other thread interns.

  // For fetching memory ahead: what `intern` will read first, what it will read next, and what a known frame has.
  void prefetch_slot(const FrameKey& key) const { frame_ids_.prefetch(key.hash()); }
  void prefetch_likely_entry(const FrameKey& key) const {
    if (const auto id = frame_ids_.guess(key.hash())) prefetch(FrameId{*id});
  }
  void prefetch(FrameId id) const { sonde::prefetch(&entry(id)); }

  const FrameKey& operator[](FrameId id) const { return entry(id).key; }
  // The mark that ends a stack which could not be finished. Its function is named "[truncated]".
  bool is_truncation(FrameId id) const;

  // The real function, never an inlined one. Null if neither a symbol nor an unwind entry covers the frame.
  const Function* function(FrameId id) const {
    const Function* known = entry(id).function.load(std::memory_order_acquire);
    return known == unresolved() ? resolve_function(id) : known;
  }

  // From the debug info: the innermost inlined function first, and function(id) last, so never empty.
  std::span<const Site> sites(FrameId id) const;

 private:
  struct Entry {
    FrameKey key;
    mutable std::atomic<const Function*> function = unresolved();
    mutable std::atomic<const std::vector<Site>*> sites = nullptr;
  };
  struct alignas(64) FunctionShard {
    std::mutex mutex;
    IdTable ids;
    std::deque<Function> functions;
  };
  static constexpr int shard_bits = 5;
  // Chunk n holds first_chunk_size << n entries, so that entries never move and readers need no lock.
  static constexpr uint32_t first_chunk_bits = 10;

  static const Function* unresolved() { return reinterpret_cast<const Function*>(alignof(Function)); }
  static std::pair<size_t, size_t> place_of(FrameId id) {
    const uint64_t shifted = static_cast<uint64_t>(id) + (1 << first_chunk_bits);
    return {std::bit_width(shifted) - 1 - first_chunk_bits, shifted - std::bit_floor(shifted)};
  }
  Entry& entry(FrameId id) const {
    const auto [chunk, index] = place_of(id);
    return chunks_[chunk].load(std::memory_order_acquire)[index];
  }

  FrameId append(const FrameKey& key);
  const Function* resolve_function(FrameId id) const;
  const std::vector<Site>* resolve_sites(FrameId id) const;
  const Function* intern_function(const Function::Identity& identity) const;

  bool demangle_;
  SharedIdTable frame_ids_;
  mutable std::array<FunctionShard, 1 << shard_bits> function_shards_;
  std::mutex chunks_mutex_;
  std::array<std::atomic<Entry*>, 33 - first_chunk_bits> chunks_{};
  const std::vector<Site> no_source_;           // Its address marks the frames that have no debug info.
  alignas(64) std::atomic<uint32_t> size_ = 0;  // Apart from what every thread keeps reading.
};

}  // namespace sonde::resolve
