// The children that a target already had. Events follow only new ones, and in a server the old ones do the work.
#pragma once
#include "capture/targets/target.h"

namespace sonde::capture {

class LeftOutChildren {
 public:
  LeftOutChildren(kernel::Kernel& kernel, const Target& target);

  // A warning, if they have since used a good part of the CPU time.
  std::optional<Error> explain() const;

 private:
  double cpu_seconds_of(std::span<const int> pids) const;

  kernel::Kernel& kernel_;
  std::vector<int> measured_, children_;
  double measured_seconds_ = 0, children_seconds_ = 0;
};

}  // namespace sonde::capture
