// What the return addresses in compiled code have turned out to stand for. They are most of the frames of most stacks.
#pragma once
#include <absl/container/inlined_vector.h>

#include "runtimes/hotspot/blob.h"

namespace sonde::runtimes::hotspot {

class CallSites {
 public:
  struct Site {
    std::weak_ptr<const Blob> blob;  // The code cache lets go of one that has been replaced.
    uint64_t frame_size = 0;
    absl::InlinedVector<RuntimeAddress, 3> methods;  // The innermost first.
  };

  // Null also if it is time to check that its blob is still there. Valid until the next `add`.
  const Site* find(uint64_t pc) const {
    const auto found = sites_.find(pc);
    const auto blob = found == sites_.end() ? nullptr : found->second.blob.lock();
    return blob && !blob->freshness.has_expired() ? &found->second : nullptr;
  }

  void add(uint64_t pc, const std::shared_ptr<Blob>& blob, std::span<const RuntimeAddress> methods) {
    constexpr size_t max_held_methods = 1 << 17;
    if (held_methods_ > max_held_methods) *this = {};
    Site& site = sites_[pc];
    held_methods_ += methods.size() - site.methods.size();
    site = {blob, blob->frame_size, {methods.begin(), methods.end()}};
  }

 private:
  absl::flat_hash_map<uint64_t, Site> sites_;
  size_t held_methods_ = 0;
};

}  // namespace sonde::runtimes::hotspot
