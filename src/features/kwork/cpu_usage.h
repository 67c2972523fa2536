// `kwork top`: each task's share of a CPU, without the interrupts that fell into its time.
#pragma once
#include "features/kwork/kernel_work.h"

namespace sonde::features {

class CpuUsage {
 public:
  enum class Key { rate, runtime, tid };

  // False if the recording has no switches.
  bool listen(profile::TracepointPass& pass);
  void add_interrupt(const WorkRun& run);
  // With a name, only the tasks that have it are listed.
  void print(Output& out, std::span<const Key> order, std::string_view name) const;

 private:
  struct Cpu {
    std::optional<int32_t> tid;
    uint64_t since = 0;
    uint64_t hard = 0, soft = 0;                  // Since then.
    std::vector<perfdata::TimeSpan> recent_hard;  // They may turn out to lie inside a softirq.
    uint64_t total = 0, idle = 0, all_hard = 0, all_soft = 0;
  };
  struct Row {
    int32_t tid = 0;
    std::string name;
    uint64_t runtime = 0;
    double percent = 0;
  };

  void change(const profile::TracepointHit& hit);
  std::vector<Row> rows() const;

  std::map<uint32_t, Cpu> cpus_;
  std::map<std::pair<int32_t, uint32_t>, uint64_t> runtimes_;  // By task and CPU.
  absl::flat_hash_map<int32_t, std::string> names_;
};

}  // namespace sonde::features
