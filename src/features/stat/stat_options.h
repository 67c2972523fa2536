// The settings of `stat`, `stat record` and `stat report`.
#pragma once
#include "capture/targets/target.h"
#include "cli/options.h"
#include "features/stat/count_printer.h"

namespace sonde::features {

// How counts are shown, whether they are live or from a file.
struct CountViewOptions {
  CountOptions counts;
  CountStyle style;

  cli::OptionTable table();
};

struct StatOptions {
  events::Selection selection;
  capture::TargetOptions target;
  std::vector<std::string> each_cgroup;  // Names or regular expressions.
  std::vector<std::string> metrics;
  bool topdown = false;
  bool smi_cost = false;
  uint8_t topdown_level = 1;
  int detail = 0;
  bool no_counters = false;
  bool separate_metric_events = false, ungrouped_metrics = false;
  bool hides_zeros = false;
  std::string pmu_filter;

  uint32_t repeats = 1;  // 0 until a signal.
  uint32_t interval_ms = 0;
  uint32_t interval_count = 0;
  uint32_t timeout_ms = 0;
  int32_t delay_ms = 0;  // -1 waits for --control.
  bool summary = false;
  bool sync = false;
  std::string control;
  std::string before_command, after_command;

  CountViewOptions view;
  std::optional<std::string> output;  // For `stat record`, the recording.
  bool append = false;
  std::optional<uint16_t> log_fd;
  bool records = false;

  cli::OptionTable table();
  // Refuses options that contradict each other.
  Result<> check(bool has_command) const;
};

}  // namespace sonde::features
