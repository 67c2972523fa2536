// Warns of the children that a target already had. Events follow only new ones, and in a server the old ones do the
// work.
#include <fmt/format.h>

#include "capture/live_run.h"
#include "capture/targets/processes.h"

namespace sonde::capture {
namespace {

double cpu_seconds_of(kernel::Kernel& kernel, std::span<const int> pids) {
  double sum = 0;
  for (const int pid : pids) sum += read_cpu_seconds(kernel, pid);
  return sum;
}

class LeftOutChildrenFeature : public CaptureFeature {
 public:
  Result<bool> prepare(LiveRun& run) override {
    const Target& target = run.target();
    if (!run.options().is_recorded || target.pids.empty() || !target.inherit) return false;
    const std::set<int> followed = target.processes(run.kernel(), 0);
    children_ = list_descendants(run.kernel(), target.pids);
    std::erase_if(children_, [&](int pid) { return followed.contains(pid); });
    measured_seconds_ = cpu_seconds_of(run.kernel(), target.pids);
    children_seconds_ = cpu_seconds_of(run.kernel(), children_);
    return true;
  }

  void explain(LiveRun& run, RunTotals& totals) override {
    constexpr double min_seconds = 0.015;  // More than one tick of the kernel's accounting.
    const double used = cpu_seconds_of(run.kernel(), children_) - children_seconds_;
    if (used < min_seconds || used * 10 < cpu_seconds_of(run.kernel(), run.target().pids) - measured_seconds_) return;
    run.notes().warn({fmt::format("{:.2f} s of CPU time in the target's children is left out", used),
                      "-p follows only the children that start later", "add --with-children"});
    totals.has_explained_silence = true;
  }

 private:
  std::vector<int> children_;
  double measured_seconds_ = 0, children_seconds_ = 0;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_left_out_children_feature() { return std::make_unique<LeftOutChildrenFeature>(); }

}  // namespace sonde::capture
