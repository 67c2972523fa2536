// The tables of `kwork report`, `latency` and `timehist`.
#pragma once
#include "features/kwork/kernel_work.h"

namespace sonde::features {

enum class WorkKey { total, mean, longest, count };

// Sums of either the runs or the delays before them.
class WorkSums {
 public:
  explicit WorkSums(bool are_delays) : are_delays_(are_delays) {}

  void add(const WorkRun& run);
  void print(Output& out, std::span<const WorkKey> order, bool with_summary) const;

 private:
  struct Row {
    uint64_t figure(WorkKey key) const;
    const KernelWork* work = nullptr;
    uint64_t count = 0, total = 0;
    uint64_t longest_start = 0, longest_end = 0;
  };

  bool are_delays_;
  std::vector<Row> rows_;  // By work.
  uint64_t first_ = UINT64_MAX, last_ = 0;
};

void print_work_heading(Output& out);
void print_work_run(Output& out, const WorkRun& run, std::string_view stack);

}  // namespace sonde::features
