// Finds the blob that holds an address, and remembers it.
#pragma once
#include <absl/container/btree_map.h>

#include "runtimes/hotspot/blob.h"

namespace sonde::runtimes::hotspot {

class CodeCache {
 public:
  CodeCache(const ProcessMemory& memory, const Layout& layout, Methods& methods)
      : memory_(memory), layout_(layout), methods_(methods) {}

  // Null if no blob has code there.
  std::shared_ptr<Blob> find(uint64_t pc);
  // Makes sure that it has not been replaced, which mostly takes a system call.
  std::shared_ptr<Blob> find_anew(uint64_t pc);

 private:
  std::shared_ptr<Blob> remembered(uint64_t pc);
  bool is_replaced(const Blob& blob) const;
  std::optional<uint64_t> block_holding(uint64_t pc) const;
  std::shared_ptr<Blob> read_blob(uint64_t block);
  void read_method(const Object& header, Blob& blob);
  void remember(const std::shared_ptr<Blob>& blob);

  const ProcessMemory& memory_;
  const Layout& layout_;
  Methods& methods_;
  absl::btree_map<uint64_t, std::shared_ptr<Blob>> by_end_;
  uint64_t purges_seen_ = 0;
  size_t held_bytes_ = 0;
};

}  // namespace sonde::runtimes::hotspot
