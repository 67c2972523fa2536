// Sorts times into buckets that are at most 1/32 wider than where they start. For C and C++.
#pragma once
#include <linux/types.h>

enum { latency_steps = 32, latency_bucket_count = 40 * latency_steps };

static inline __u32 latency_bucket_of(__u64 nanoseconds) {
  __u32 doublings = 0;
  for (__u32 shift = 32; shift > 0; shift /= 2) {
    if (nanoseconds >> shift < latency_steps) continue;
    nanoseconds >>= shift;
    doublings += shift;
  }
  const __u64 bucket = (__u64)doublings * latency_steps + nanoseconds;
  return bucket < latency_bucket_count ? (__u32)bucket : latency_bucket_count - 1;
}
