// Asks for memory that will soon be read, so that several waits for it overlap.
#pragma once
#include <cstdint>

namespace sonde {

inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  // g++ takes a function that only prefetches for one without effect, and drops the calls to it.
  asm volatile("");
}

// Of up to a cache line's size, which may lie across two.
template <typename Item>
void prefetch_whole(const Item* item) {
  prefetch(item);
  prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(item) + sizeof(Item) - 1));
}

}  // namespace sonde
