// A sample names its thread as the recorder's pid namespace does. A tracepoint's fields name threads as the machine's
// first namespace does. Each sample of a tracepoint has both ids of the running thread, and this learns from those.
#pragma once
#include <cstdint>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace sonde::profile {

class NamespaceIds {
 public:
  // In the order of time. `own` is the sample's: 0 for a thread outside the namespace, and -1 for one that has exited.
  void learn(int32_t machine_id, int32_t own, uint64_t time) {
    if (machine_id == 0) return;
    if (own >= 0) has_seen_thread_ = true;
    differ_ |= own >= 0 && own != machine_id;
    if (differ_) remember(machine_id, own, time);
  }

  bool has_seen_thread() const { return has_seen_thread_; }
  bool differ() const { return differ_; }

  // The recorder's id for the thread that had that id then. Empty if it is outside, or has not been seen to run.
  std::optional<int32_t> own_id(int32_t machine_id, uint64_t time) const;

 private:
  struct Holder {
    int32_t own = 0;
    uint64_t last_seen = 0;
  };

  void remember(int32_t machine_id, int32_t own, uint64_t time);

  absl::flat_hash_map<int32_t, std::vector<Holder>> holders_;  // An id is used again once its thread is gone.
  bool has_seen_thread_ = false;
  bool differ_ = false;
};

}  // namespace sonde::profile
