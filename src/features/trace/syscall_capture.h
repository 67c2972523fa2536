// Sets a session up to see system calls: the events, their filters, and the programs that copy arguments.
#pragma once
#include "capture/live_run.h"
#include "features/trace/trace_choice.h"

namespace sonde::features {

class SyscallCapture : public capture::CaptureFeature {
 public:
  enum class Purpose {
    summary,    // Only numbers, results and times.
    lines,      // Printed as they come, so samples hold no more than those need.
    recording,  // Other programs will read the samples too.
  };

  // Puts one among the run's features, which own it.
  static SyscallCapture& add_to(capture::LiveOptions& options, kernel::Kernel& kernel, Notes& notes);
  SyscallCapture(kernel::Kernel& kernel, Notes& notes)
      : kernel_(kernel), notes_(notes), table_(kernel.architecture()) {}

  const tracepoints::SyscallTable& table() const { return table_; }
  Result<TraceChoice> choose(const TraceRequests& requests) const;

  // Replaces the session's events.
  Result<> request_events(capture::SessionOptions& session, const TraceChoice& choice, Purpose purpose);
  bool kernel_frames = false;  // In the stacks of calls.
  bool keeps_cpus = false;

  // The session's first events are those added here, and the user's follow.
  size_t own_events() const { return uses_.size(); }
  bool copies_arguments() const { return !copiers_.empty(); }

 private:
  enum class Use { entry, unshown_entry, exit, copies, probed_path, exec_path };

  void add_call_events(const tracepoints::SyscallSet& shown, bool follows_descriptors, bool has_stacks);
  void add_path_events(const std::string& tracefs);
  void add_event(Use use, std::string text, std::string filter = {});
  void add_events(capture::LiveRun& run, events::Plan& plan) override;
  Result<std::vector<perfdata::Event>> change_events(capture::LiveRun& run, const perfdata::EventTable&) override;
  void start_copier(const events::OpenedEvents& opened, const capture::Target& target, int workload_pid);
  void warn_of_missing_copies(const Error& cause) const;

  kernel::Kernel& kernel_;
  Notes& notes_;
  tracepoints::SyscallTable table_;
  Purpose purpose_ = Purpose::lines;
  tracepoints::SyscallSet calls_;  // With those that are needed only to follow descriptors.
  std::vector<events::EventRequest> requests_;
  std::vector<Use> uses_;
  std::vector<std::unique_ptr<kernel::BpfObject>> copiers_;
};

}  // namespace sonde::features
