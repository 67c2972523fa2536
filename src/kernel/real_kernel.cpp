#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "kernel/bpf_object.h"
#include "kernel/kernel.h"
#include "kernel/process_status.h"

namespace sonde::kernel {
namespace {

tl::unexpected<int> last_error() { return tl::unexpected(errno); }

template <typename Argument>
SysResult<> control_event(int fd, unsigned long request, Argument argument) {
  if (::ioctl(fd, request, argument) != 0) return last_error();
  return {};
}

rlimit resource_limit(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit;
}

utsname system_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

class RealKernel : public Kernel {
 public:
  explicit RealKernel(std::string sysfs) : sysfs_(std::move(sysfs)) {}

  SysResult<UniqueFd> open_event(const perfdata::Attr& attr, const EventTarget& place) override {
    perfdata::Attr copy = attr;  // The kernel writes into it when it finds it too large.
    const bool by_cgroup = place.cgroup_fd >= 0;
    const long fd = ::syscall(SYS_perf_event_open, &copy, by_cgroup ? place.cgroup_fd : place.tid, place.cpu,
                              place.leader_fd, PERF_FLAG_FD_CLOEXEC | (by_cgroup ? PERF_FLAG_PID_CGROUP : 0));
    if (fd < 0) return last_error();
    return UniqueFd(static_cast<int>(fd));
  }

  SysResult<uint64_t> event_id(int fd) override {
    uint64_t id = 0;
    return control_event(fd, PERF_EVENT_IOC_ID, &id).map([&] { return id; });
  }

  SysResult<> set_enabled(int fd, bool enabled) override {
    return control_event(fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0UL);
  }

  SysResult<> set_filter(int fd, const std::string& filter) override {
    return control_event(fd, PERF_EVENT_IOC_SET_FILTER, filter.c_str());
  }

  SysResult<size_t> read_counter(int fd, std::span<uint64_t> words) override {
    const ssize_t size = ::read(fd, words.data(), words.size_bytes());
    if (size < 0) return last_error();
    return static_cast<size_t>(size) / sizeof(uint64_t);
  }

  SysResult<std::span<std::byte>> map_ring(int fd, size_t size) override { return map_trace_area(fd, 0, size, false); }

  SysResult<std::span<std::byte>> map_trace_area(int fd, size_t offset, size_t size, bool is_read_only) override {
    void* start = ::mmap(nullptr, size, is_read_only ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                         static_cast<off_t>(offset));
    if (start == MAP_FAILED) return last_error();
    return std::span(static_cast<std::byte*>(start), size);
  }

  void unmap_ring(std::span<std::byte> ring) override { ::munmap(ring.data(), ring.size()); }

  SysResult<> share_ring(int fd, int ring_fd) override {
    return control_event(fd, PERF_EVENT_IOC_SET_OUTPUT, static_cast<long>(ring_fd));
  }

  Result<std::unique_ptr<BpfObject>> load_bpf(const BpfRequest& request, Notes& notes) override {
    return load_with_libbpf(request, notes);
  }

  SysResult<std::string> read_file(const std::string& path) override {
    const UniqueFd file = open_to_read(path);
    if (!file) return last_error();
    return read_to_end(file.get());
  }

  SysResult<std::string> read_start_of(const std::string& path) override {
    const UniqueFd file = open_to_read(path);
    if (!file) return last_error();
    std::array<std::byte, 4096> page;
    return read_fully(file.get(), page).map([&](size_t size) {
      return std::string(as_text(std::span(page).first(size)));
    });
  }

  SysResult<> read_in_pieces(const std::string& path, const TakePiece& take) override {
    const UniqueFd file = open_to_read(path);
    return file ? sonde::read_in_pieces(file.get(), take) : last_error();
  }

  SysResult<std::vector<std::string>> list_folder(const std::string& path) override {
    DIR* folder = ::opendir(locate(path).c_str());
    if (!folder) return last_error();
    std::vector<std::string> names;
    while (const dirent* entry = ::readdir(folder)) {
      if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
    }
    ::closedir(folder);
    std::ranges::sort(names);
    return names;
  }

  SysResult<std::string> read_link(const std::string& path) override {
    char target[PATH_MAX];
    const ssize_t size = ::readlink(locate(path).c_str(), target, sizeof target);
    if (size < 0) return last_error();
    return std::string(target, size);
  }

  SysResult<UniqueFd> open_folder(const std::string& path) override {
    UniqueFd folder(::open(locate(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return last_error();
    return folder;
  }

  std::string release() override { return system_names().release; }
  std::string architecture() override { return system_names().machine; }

  Credentials credentials() override {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
    ::syscall(SYS_capget, &header, sets);
    // Capabilities within a user namespace, as in a rootless container, give no rights over events.
    const bool in_first_namespace = !is_in_user_namespace(*this);
    const auto has = [&](int capability) {
      return in_first_namespace && (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
    };
    return {::geteuid(), has(CAP_PERFMON) || has(CAP_SYS_ADMIN), has(CAP_IPC_LOCK)};
  }

  uint64_t file_limit() override { return resource_limit(RLIMIT_NOFILE).rlim_cur; }

  bool raise_file_limit() override {
    rlimit limit = resource_limit(RLIMIT_NOFILE);
    if (limit.rlim_cur == limit.rlim_max) return false;
    limit.rlim_cur = limit.rlim_max;
    return ::setrlimit(RLIMIT_NOFILE, &limit) == 0;
  }

  uint64_t locked_memory_limit() override { return resource_limit(RLIMIT_MEMLOCK).rlim_cur; }
  bool is_replay() override { return !sysfs_.empty(); }

 private:
  UniqueFd open_to_read(const std::string& path) const {
    return UniqueFd(::open(locate(path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  }

  std::string locate(const std::string& path) const {
    return !sysfs_.empty() && path.starts_with("/sys/") ? sysfs_ + path.substr(4) : path;
  }

  std::string sysfs_;
};

}  // namespace

std::unique_ptr<Kernel> make_real_kernel() {
  const char* sysfs = std::getenv("SYSFS_PATH");
  return std::make_unique<RealKernel>(sysfs && std::string_view(sysfs) != "/sys" ? sysfs : "");
}

}  // namespace sonde::kernel
