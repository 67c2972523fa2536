// The options of `record` that change its planned events, or keep the kernel beside the recording.
#pragma once
#include "capture/recorder.h"
#include "command/command.h"

namespace sonde::command {

class RecordAdjustments {
 public:
  cli::OptionTable table();
  // Before the run. The options then refer to this object.
  Result<> apply(capture::RecordOptions& options, Context& context);

 private:
  Result<> plan_switch_events(capture::RecordOptions& options, Context& context);
  Result<> keep_kernel(const capture::RecordOptions& options, Context& context) const;
  void adjust(perfdata::Attr& attr) const;

  bool no_samples_ = false;
  bool only_kernel_frames_ = false, only_user_frames_ = false;
  bool running_time_ = false;
  std::optional<bool> data_mappings_;
  bool keeps_kernel_code_ = false;
  std::string vmlinux_;
  events::Selection switch_selection_;
  events::Plan switch_events_;
};

}  // namespace sonde::command
