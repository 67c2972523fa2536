#include "capture/targets/left_out_children.h"

#include <fmt/format.h>

#include "capture/targets/processes.h"

namespace sonde::capture {

LeftOutChildren::LeftOutChildren(kernel::Kernel& kernel, const Target& target)
    : kernel_(kernel), measured_(target.pids) {
  if (measured_.empty() || !target.inherit) return;
  const std::set<int> followed = target.processes(kernel, 0);
  children_ = list_descendants(kernel, measured_);
  std::erase_if(children_, [&](int pid) { return followed.contains(pid); });
  measured_seconds_ = cpu_seconds_of(measured_);
  children_seconds_ = cpu_seconds_of(children_);
}

double LeftOutChildren::cpu_seconds_of(std::span<const int> pids) const {
  double sum = 0;
  for (const int pid : pids) sum += read_cpu_seconds(kernel_, pid);
  return sum;
}

std::optional<Error> LeftOutChildren::explain() const {
  constexpr double min_seconds = 0.015;  // More than one tick of the kernel's accounting.
  const double used = cpu_seconds_of(children_) - children_seconds_;
  if (used < min_seconds || used * 10 < cpu_seconds_of(measured_) - measured_seconds_) return std::nullopt;
  return Error{fmt::format("{:.2f} s of CPU time in the target's children is left out", used),
               "-p follows only the children that start later", "add --with-children"};
}

}  // namespace sonde::capture
