// Tells which CPUs have lost their events. The kernel ends those of a CPU that goes offline, as all but one do when the
// machine sleeps, and does not bring them back with it.
#pragma once
#include <map>

#include "kernel/kernel.h"

namespace sonde::capture {

class CpuWatch {
 public:
  explicit CpuWatch(kernel::Kernel& kernel) : kernel_(kernel) { newcomers(); }

  // The CPUs that have come online since the last call, for the first time or again.
  std::vector<int> newcomers();

 private:
  // An event whose clock stops when it is ended, which shows even an absence between two calls.
  struct Witness {
    UniqueFd fd;
    std::optional<uint64_t> time_enabled;
  };

  bool is_alive(Witness& witness) const;

  kernel::Kernel& kernel_;
  std::map<int, Witness> witnesses_;
};

}  // namespace sonde::capture
