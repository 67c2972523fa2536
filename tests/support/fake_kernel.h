// A model of Linux on a machine that we lack: its files, and the rules by which it refuses events.
#pragma once
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "kernel/bpf_object.h"
#include "kernel/kernel.h"

namespace sonde::testing {

struct FakePmu;

struct FakeEvent {
  perfdata::Attr attr;
  kernel::EventTarget place;
  uint64_t id = 0;
  const FakePmu* pmu = nullptr;
  uint64_t config = 0;              // In the PMU's own encoding, also for a generic event.
  std::vector<FakeEvent*> members;  // On a leader.
  FakeEvent* leader = nullptr;
  std::string filter;
  bool is_enabled = false;
  bool was_enabled = false;
  uint64_t reads = 0;
};

struct FakePmu {
  std::string name;
  uint32_t type = 0;
  std::vector<int> cpus;  // Empty for all.
  bool is_core = false;
  bool is_uncore = false;
  bool is_hardware = false;  // A group may have events of only one such PMU.
  bool can_exclude = true;
  bool can_sample = true;
  uint64_t whole_core_config = 0;               // Bits that take the permission to measure whole CPUs.
  std::map<uint64_t, uint64_t> generic_events;  // From a hardware event's config to the PMU's own.
  // The driver's own checks. `group` holds the events already in the group, leader first. Returns an errno, or 0.
  std::function<int(const FakeEvent& event, const std::vector<const FakeEvent*>& group)> check;
};

struct KernelVersion {
  int major = 6;
  int minor = 12;
  auto operator<=>(const KernelVersion&) const = default;
};

struct FakeMachine {
  std::string name;
  std::string architecture = "x86_64";
  KernelVersion version;
  int cpu_count = 4;
  std::vector<FakePmu> pmus;
  std::map<std::string, std::string> files;

  int paranoid = 2;
  bool is_privileged = true;
  uint64_t max_sample_rate = 100000;
  uint64_t soft_file_limit = 1024;
  uint64_t hard_file_limit = 4096;
  uint64_t locked_memory_limit = 8 << 20;
  std::set<int> ended_threads;
  std::set<int> foreign_threads;  // Another user's.

  FakeMachine& with_user(int paranoid_level);
  FakeMachine& with_version(int major, int minor);
};

// What an event has counted between two reads.
struct FakeCount {
  uint64_t value = 1000;
  uint64_t enabled = 1'000'000;
  uint64_t running = 1'000'000;
};

// What was done with a BPF object. Its programs never run.
struct FakeBpfState {
  Bytes constants;
  std::map<std::string, uint32_t> map_sizes;
  std::map<std::string, std::map<Bytes, Bytes>> maps;
  std::vector<std::string> attached;  // In order.
};

// Descriptors are real ones that never become readable, and rings stay empty. The files of processes are the real ones.
class FakeKernel : public kernel::Kernel {
 public:
  explicit FakeKernel(FakeMachine machine);
  ~FakeKernel() override;

  std::function<FakeCount(const FakeEvent&)> count = [](const FakeEvent&) { return FakeCount{}; };
  // Whether, just now, a child has only a part of the inherited group that this event leads.
  std::function<bool(const FakeEvent&)> has_incomplete_child = [](const FakeEvent&) { return false; };

  std::deque<FakeBpfState> bpf_objects;  // One for each that was loaded.

  const FakeMachine& machine() const { return machine_; }
  const FakeEvent& event(int fd) const { return *by_descriptor_.at(fd); }
  std::span<std::byte> ring_of(int fd) const { return rings_.at(fd); }
  // Writes the machine's /sys into a folder, as a user would copy theirs.
  void copy_sysfs_to(const std::string& folder) const;

  kernel::SysResult<UniqueFd> open_event(const perfdata::Attr& attr, const kernel::EventTarget& place) override;
  kernel::SysResult<uint64_t> event_id(int fd) override;
  kernel::SysResult<> set_enabled(int fd, bool enabled) override;
  kernel::SysResult<> set_filter(int fd, const std::string& filter) override;
  kernel::SysResult<size_t> read_counter(int fd, std::span<uint64_t> words) override;
  kernel::SysResult<std::span<std::byte>> map_ring(int fd, size_t size) override;
  kernel::SysResult<std::span<std::byte>> map_trace_area(int fd, size_t offset, size_t size,
                                                         bool is_read_only) override;
  void unmap_ring(std::span<std::byte> ring) override;
  kernel::SysResult<> share_ring(int fd, int ring_fd) override;
  Result<std::unique_ptr<kernel::BpfObject>> load_bpf(const kernel::BpfRequest& request, Notes& notes) override;

  kernel::SysResult<std::string> read_file(const std::string& path) override;
  kernel::SysResult<std::vector<std::string>> list_folder(const std::string& path) override;
  kernel::SysResult<std::string> read_link(const std::string& path) override;
  kernel::SysResult<UniqueFd> open_folder(const std::string& path) override;

  std::string release() override;
  std::string architecture() override { return machine_.architecture; }
  kernel::Credentials credentials() override;
  uint64_t file_limit() override { return machine_.soft_file_limit; }
  bool raise_file_limit() override;
  uint64_t locked_memory_limit() override { return machine_.locked_memory_limit; }
  bool is_replay() override { return false; }

 private:
  size_t open_descriptors();
  kernel::SysResult<std::span<std::byte>> lock_memory(size_t size);

  FakeMachine machine_;
  std::unique_ptr<kernel::Kernel> real_ = kernel::make_real_kernel();
  std::mutex mutex_;
  std::vector<std::unique_ptr<FakeEvent>> events_;
  std::map<int, FakeEvent*> by_descriptor_;
  std::map<int, std::span<std::byte>> rings_;  // By descriptor.
  uint64_t locked_bytes_ = 0;
};

// The checks of perf_event_open, in the kernel's order, after the one for a free descriptor. Fills in the event's PMU
// and config. Returns an errno, or 0.
int check_open(const FakeMachine& machine, FakeEvent& event);

}  // namespace sonde::testing
