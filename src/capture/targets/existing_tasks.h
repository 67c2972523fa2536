// Made-up records for the kernel, and for the threads, maps and cgroups that were there before recording began.
#pragma once
#include "base/notes.h"
#include "capture/targets/target.h"
#include "kernel/kernel.h"
#include "perfdata/sample.h"
#include "perfdata/side_band.h"

namespace sonde::capture {

class TaskDescriber {
 public:
  // `tracking` holds the bits that say which kinds of record are wanted, and `layout` gives their trailer.
  TaskDescriber(kernel::Kernel& kernel, const perfdata::Attr& tracking, const perfdata::SampleLayout& layout)
      : kernel_(kernel), tracking_(tracking), layout_(layout) {}

  // Appends the process's first thread, its maps, and those other threads. False if its maps may not be read.
  bool describe_process(int pid, std::span<const int> tids, Bytes& out, bool with_maps = true) const;
  // For a workload that has not yet run its command.
  void describe_held_process(int pid, Bytes& out) const;
  void describe_cgroups(Bytes& out) const;

 private:
  void describe_thread(int pid, int tid, int parent_pid, Bytes& out) const;
  void describe_namespaces(int pid, int tid, Bytes& out) const;
  bool describe_maps(int pid, Bytes& out) const;
  void describe_cgroup(const std::string& root, const std::string& path, Bytes& out) const;
  void append(const perfdata::SideBand& record, Bytes& out) const;

  kernel::Kernel& kernel_;
  perfdata::Attr tracking_;
  const perfdata::SampleLayout& layout_;
};

// Where it and its modules lie. False, with nothing appended, if the kernel hides its addresses from this user.
bool describe_kernel(kernel::Kernel& kernel, const perfdata::SampleLayout& layout, Bytes& out);

}  // namespace sonde::capture
