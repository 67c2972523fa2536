// Asks for memory that will soon be read, so that several waits for it overlap.
#pragma once

namespace sonde {

inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  // g++ takes a function that only prefetches for one without effect, and drops the calls to it.
  asm volatile("");
}

}  // namespace sonde
