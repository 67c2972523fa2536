// Interns frames, and names each distinct one once, when first asked. Safe across threads.
#pragma once
#include "base/tables/shared_id_table.h"
#include "base/tables/stable_array.h"
#include "resolve/frame.h"

namespace sonde::resolve {

class FrameTable {
 public:
  explicit FrameTable(bool demangle = true) : demangle_(demangle) {}
  ~FrameTable();

  FrameId intern(const FrameKey& key);
  size_t size() const { return entries_.size(); }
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

  static const Function* unresolved() { return reinterpret_cast<const Function*>(alignof(Function)); }
  const Entry& entry(FrameId id) const { return entries_[static_cast<uint32_t>(id)]; }

  const Function* resolve_function(FrameId id) const;
  const std::vector<Site>* resolve_sites(FrameId id) const;
  const Function* intern_function(const Function::Identity& identity) const;

  bool demangle_;
  SharedIdTable frame_ids_;
  StableArray<Entry> entries_;
  mutable SharedIdTable function_ids_;
  mutable StableArray<Function> functions_;
  const std::vector<Site> no_source_;  // Its address marks the frames that have no debug info.
};

}  // namespace sonde::resolve
