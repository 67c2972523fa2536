// The questions that `diagnose` puts to the kernel, with the facts that their answers share.
#pragma once
#include <optional>

#include "features/doctor/diagnosis.h"
#include "kernel/dynamic_events.h"

namespace sonde::features {

class Examiner {
 public:
  Examiner(kernel::Kernel& kernel, const kernel::LoadedBpf& bpf);

  // In examine_events.cpp.
  Finding container() const;
  Finding own_programs() const;
  Finding kernel_code() const;
  Finding whole_machine() const;
  Finding other_users() const;
  std::vector<Finding> counters() const;
  std::vector<Finding> limits() const;

  // In examine_tracing.cpp.
  Finding kernel_addresses() const;
  Finding kernel_instructions() const;
  std::vector<Finding> tracing() const;
  Finding bpf_programs() const;
  Finding kernel_types() const;
  Finding whole_stacks() const;

 private:
  Finding precise_samples(perfdata::Attr cycles, bool has_ibs) const;
  Finding branch_records(perfdata::Attr cycles) const;
  Finding locked_memory(uint64_t cpus) const;
  Finding open_files(uint64_t cpus) const;
  Finding sample_rate(int64_t most) const;

  std::optional<Finding> tracefs() const;  // Empty if the kernel has no tracing at all.
  // `reach` is the finding on tracefs.
  Finding tracepoint_fields(const Finding& reach) const;
  Finding probes(kernel::DynamicKind kind, const Finding& reach) const;

  // The errno, or 0. The event is never turned on.
  int try_event(perfdata::Attr attr, kernel::EventTarget place = {.tid = kernel::this_thread}) const;
  // For an event that was refused, and that ordinary users get at this level of perf_event_paranoid.
  Finding refused(Topic topic, int error, int paranoid_level) const;

  Finding needs_setting(Topic topic, std::string why, const std::string& command,
                        Finding::State state = Finding::State::no) const;
  Finding needs_capability(Topic topic, std::string why, std::string_view capability,
                           Finding::State state = Finding::State::no) const;
  std::string as_root(const std::string& command) const;
  bool is_locked_down() const;

  kernel::Kernel& kernel_;
  const kernel::LoadedBpf& bpf_;
  kernel::Credentials credentials_;
  int64_t paranoid_;
  bool has_seccomp_;
  bool is_rootless_;
  bool in_container_;
};

}  // namespace sonde::features
