// All that is asked of Linux about events and the machine. Tests supply models of machines that we lack.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "perfdata/attr.h"

namespace sonde {
class Notes;
}

namespace sonde::kernel {

class BpfObject;
struct BpfRequest;

// A value, or an errno.
template <typename T = void>
using SysResult = tl::expected<T, int>;

constexpr int any_cpu = -1;
constexpr int any_thread = -1;
constexpr int this_thread = 0;

// Where an event counts.
struct EventTarget {
  int tid = any_thread;
  int cpu = any_cpu;
  int cgroup_fd = -1;  // Instead of a thread.
  int leader_fd = -1;
};

struct Credentials {
  uint32_t uid = 0;
  bool may_monitor = false;  // Has CAP_PERFMON or CAP_SYS_ADMIN.
  bool may_lock_memory = false;
};

// Safe across threads.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The descriptor can be polled, and is closed on exec.
  virtual SysResult<UniqueFd> open_event(const perfdata::Attr& attr, const EventTarget& place) = 0;
  virtual SysResult<uint64_t> event_id(int fd) = 0;
  virtual SysResult<> set_enabled(int fd, bool enabled) = 0;
  virtual SysResult<> set_filter(int fd, const std::string& filter) = 0;
  // Fills `words` as the event's read_format says, and returns how many it filled.
  virtual SysResult<size_t> read_counter(int fd, std::span<uint64_t> words) = 0;

  // `size` includes the control page.
  virtual SysResult<std::span<std::byte>> map_ring(int fd, size_t size) = 0;
  // The place must stand in the control page first. unmap_ring releases it. The CPU overwrites an area that is
  // read-only.
  virtual SysResult<std::span<std::byte>> map_trace_area(int fd, size_t offset, size_t size, bool is_read_only) = 0;
  virtual void unmap_ring(std::span<std::byte> ring) = 0;
  virtual SysResult<> share_ring(int fd, int ring_fd) = 0;

  // `notes` must outlast the object, which kernel/bpf_object.h describes.
  virtual Result<std::unique_ptr<BpfObject>> load_bpf(const BpfRequest& request, Notes& notes) = 0;

  // Paths are absolute, in procfs, sysfs, tracefs or a cgroup file system.
  virtual SysResult<std::string> read_file(const std::string& path) = 0;
  virtual SysResult<std::string> read_start_of(const std::string& path) { return read_file(path); }  // A page or more.
  virtual SysResult<> read_in_pieces(const std::string& path, const TakePiece& take) {
    return read_file(path).map([&](const std::string& text) { take(text); });
  }
  virtual SysResult<std::vector<std::string>> list_folder(const std::string& path) = 0;  // Sorted.
  virtual SysResult<std::string> read_link(const std::string& path) = 0;
  virtual SysResult<UniqueFd> open_folder(const std::string& path) = 0;

  virtual std::string release() = 0;       // Such as "6.1.0-18-amd64".
  virtual std::string architecture() = 0;  // Such as "x86_64" or "aarch64".
  virtual Credentials credentials() = 0;
  virtual uint64_t file_limit() = 0;
  // To the hard limit; false if it was there. Children inherit it, so start the workload's process first.
  virtual bool raise_file_limit() = 0;
  virtual uint64_t locked_memory_limit() = 0;  // RLIMIT_MEMLOCK, in bytes.

  // The files under /sys are a copy of another machine's, so events can be planned but not opened.
  virtual bool is_replay() = 0;
};

// The kernel that we run on. If SYSFS_PATH is set, that folder stands in for /sys.
std::unique_ptr<Kernel> make_real_kernel();

}  // namespace sonde::kernel
