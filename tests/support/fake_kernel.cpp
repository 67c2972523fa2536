#include "support/fake_kernel.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::testing {
namespace {

using kernel::SysResult;

constexpr uint64_t locked_kb_per_cpu = 516;

bool is_process_file(std::string_view path) {
  return path == "/proc" || path.starts_with("/proc/self") ||
         (path.starts_with("/proc/") && std::isdigit(path[6] & 0xff));
}

class FakeBpfObject : public kernel::BpfObject {
 public:
  explicit FakeBpfObject(FakeBpfState& state) : state_(state) {}

  Result<> update(const std::string& map, ByteSpan key, ByteSpan value) override {
    state_.maps[map][Bytes(key.begin(), key.end())].assign(value.begin(), value.end());
    return {};
  }
  Result<> look_up(const std::string& map, ByteSpan key, std::span<std::byte> value) override {
    const auto found = state_.maps[map].find(Bytes(key.begin(), key.end()));
    if (found == state_.maps[map].end()) return fail_errno("cannot read a BPF map", ENOENT);
    if (found->second.size() != value.size()) return fail_errno("cannot read a BPF map", EINVAL);
    std::ranges::copy(found->second, value.begin());
    return {};
  }
  Result<std::unique_ptr<kernel::BpfRing>> add_ring(const std::string&, uint32_t, size_t, size_t) override {
    return fail_errno("cannot make a BPF ring buffer", ENOTSUP);
  }
  Result<> attach(const std::string& program) override {
    state_.attached.push_back(program);
    return {};
  }
  Result<> attach_to_event(const std::string& program, int) override { return attach(program); }
  Result<> attach_to_probe(const std::string& program, int, uint64_t) override { return attach(program); }
  Result<> attach_uprobe(const std::string& program, const kernel::Uprobe&, uint64_t) override {
    return attach(program);
  }
  Result<> run(const std::string&, int) override { return fail_errno("cannot run a BPF program", ENOTSUP); }

 private:
  FakeBpfState& state_;
};

}  // namespace

FakeMachine& FakeMachine::with_user(int paranoid_level) {
  is_privileged = false;
  paranoid = paranoid_level;
  return *this;
}

FakeMachine& FakeMachine::with_version(int major, int minor) {
  version = {major, minor};
  return *this;
}

FakeKernel::FakeKernel(FakeMachine machine) : machine_(std::move(machine)) {
  const auto set = [&](std::string_view name, auto value) {
    machine_.files[fmt::format("/proc/sys/kernel/{}", name)] = fmt::format("{}\n", value);
  };
  set("perf_event_paranoid", machine_.paranoid);
  set("perf_event_max_sample_rate", machine_.max_sample_rate);
  set("perf_event_max_stack", 127);
  set("perf_event_mlock_kb", locked_kb_per_cpu);
  set("kptr_restrict", 0);
}

FakeKernel::~FakeKernel() = default;

void FakeKernel::copy_sysfs_to(const std::string& folder) const {
  for (const auto& [path, content] : machine_.files) {
    if (!path.starts_with("/sys/")) continue;
    const std::filesystem::path file = folder + path.substr(4);
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << content;
  }
}

size_t FakeKernel::open_descriptors() {
  std::erase_if(by_descriptor_, [](const auto& entry) { return ::fcntl(entry.first, F_GETFD) < 0; });
  return by_descriptor_.size();
}

SysResult<UniqueFd> FakeKernel::open_event(const perfdata::Attr& attr, const kernel::EventTarget& place) {
  const std::lock_guard lock(mutex_);
  if (open_descriptors() >= machine_.soft_file_limit) return tl::unexpected(EMFILE);
  auto event = std::make_unique<FakeEvent>(FakeEvent{.attr = attr, .place = place, .id = events_.size() + 1});
  event->is_enabled = event->was_enabled = !attr.disabled || attr.enable_on_exec;
  if (place.leader_fd >= 0) {
    if (!by_descriptor_.contains(place.leader_fd)) return tl::unexpected(EBADF);
    event->leader = by_descriptor_.at(place.leader_fd);
  }
  if (const int error = check_open(machine_, *event)) return tl::unexpected(error);

  UniqueFd fd(::eventfd(0, EFD_CLOEXEC));
  if (!fd) return tl::unexpected(errno);
  if (event->leader) event->leader->members.push_back(event.get());
  by_descriptor_[fd.get()] = events_.emplace_back(std::move(event)).get();
  return fd;
}

SysResult<uint64_t> FakeKernel::event_id(int fd) {
  const std::lock_guard lock(mutex_);
  return event(fd).id;
}

SysResult<> FakeKernel::set_enabled(int fd, bool enabled) {
  const std::lock_guard lock(mutex_);
  by_descriptor_.at(fd)->is_enabled = enabled;
  by_descriptor_.at(fd)->was_enabled |= enabled;
  return {};
}

SysResult<> FakeKernel::set_filter(int fd, const std::string& filter) {
  const std::lock_guard lock(mutex_);
  if (event(fd).attr.type != perfdata::event_type::tracepoint || filter.find_first_of("=<>~&") == std::string::npos) {
    return tl::unexpected(EINVAL);
  }
  by_descriptor_.at(fd)->filter = filter;
  return {};
}

SysResult<size_t> FakeKernel::read_counter(int fd, std::span<uint64_t> words) {
  namespace field = perfdata::read_field;
  const std::lock_guard lock(mutex_);
  FakeEvent& read = *by_descriptor_.at(fd);
  FakeEvent& leader = read.leader ? *read.leader : read;
  const uint64_t format = read.attr.read_format;
  if (format & field::group && leader.attr.inherit && has_incomplete_child(leader)) return tl::unexpected(ECHILD);
  const uint64_t reads = leader.was_enabled ? ++read.reads : 0;
  std::vector<uint64_t> all;
  const auto add = [&](uint64_t wanted, uint64_t word) {
    if (format & wanted) all.push_back(word);
  };
  std::vector<FakeEvent*> counted = {format & field::group ? &leader : &read};
  if (format & field::group) counted.insert(counted.end(), leader.members.begin(), leader.members.end());
  const auto count_of = [&](const FakeEvent& event) { return event.attr.is_dummy() ? FakeCount{0} : count(event); };

  all.push_back(format & field::group ? counted.size() : count_of(read).value * reads);
  add(field::time_enabled, count_of(*counted.front()).enabled * reads);
  add(field::time_running, count_of(*counted.front()).running * reads);
  for (const FakeEvent* each : counted) {
    add(field::group, count_of(*each).value * reads);
    add(field::id, each->id);
    add(field::lost, 0);
  }
  if (all.size() > words.size()) return tl::unexpected(ENOSPC);
  std::ranges::copy(all, words.begin());
  return all.size();
}

SysResult<std::span<std::byte>> FakeKernel::map_ring(int fd, size_t size) {
  const std::lock_guard lock(mutex_);
  const size_t page = ::getpagesize();
  const FakeEvent& mapped = event(fd);
  if (size % page != 0 || !std::has_single_bit(size / page - 1)) return tl::unexpected(EINVAL);
  if (mapped.attr.inherit && mapped.place.cpu == kernel::any_cpu) return tl::unexpected(EINVAL);
  return lock_memory(size).map([&](std::span<std::byte> ring) { return rings_[fd] = ring; });
}

SysResult<std::span<std::byte>> FakeKernel::map_trace_area(int fd, size_t offset, size_t size, bool) {
  const std::lock_guard lock(mutex_);
  if (!rings_.contains(fd) || offset < rings_[fd].size() || !std::has_single_bit(size)) return tl::unexpected(EINVAL);
  const auto& page = *reinterpret_cast<const perf_event_mmap_page*>(rings_[fd].data());
  if (page.aux_offset != offset || page.aux_size != size) return tl::unexpected(EINVAL);
  return lock_memory(size);
}

SysResult<std::span<std::byte>> FakeKernel::lock_memory(size_t size) {
  const uint64_t allowed = locked_kb_per_cpu * 1024 * machine_.cpu_count + machine_.locked_memory_limit;
  if (!machine_.is_privileged && machine_.paranoid >= 0 && locked_bytes_ + size > allowed) return tl::unexpected(EPERM);
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return tl::unexpected(errno);
  locked_bytes_ += size;
  return std::span(static_cast<std::byte*>(start), size);
}

void FakeKernel::unmap_ring(std::span<std::byte> ring) {
  const std::lock_guard lock(mutex_);
  locked_bytes_ -= ring.size();
  ::munmap(ring.data(), ring.size());
}

Result<std::unique_ptr<kernel::BpfObject>> FakeKernel::load_bpf(const kernel::BpfRequest& request, Notes&) {
  if (!machine_.is_privileged) return fail_errno("cannot load a BPF program", EPERM);
  const std::lock_guard lock(mutex_);
  bpf_objects.push_back({Bytes(request.constants.begin(), request.constants.end()), request.map_sizes});
  return std::make_unique<FakeBpfObject>(bpf_objects.back());
}

SysResult<> FakeKernel::share_ring(int fd, int ring_fd) {
  const std::lock_guard lock(mutex_);
  const FakeEvent &from = event(fd), &to = event(ring_fd);
  const bool same_place =
      from.place.cpu == to.place.cpu && (from.place.cpu != kernel::any_cpu || from.place.tid == to.place.tid);
  if (!same_place || from.attr.clockid != to.attr.clockid || from.attr.write_backward != to.attr.write_backward) {
    return tl::unexpected(EINVAL);
  }
  rings_[fd] = rings_[ring_fd];
  return {};
}

SysResult<std::string> FakeKernel::read_file(const std::string& path) {
  if (const auto found = machine_.files.find(path); found != machine_.files.end()) return found->second;
  return is_process_file(path) ? real_->read_file(path) : tl::unexpected(ENOENT);
}

SysResult<std::vector<std::string>> FakeKernel::list_folder(const std::string& path) {
  if (is_process_file(path)) return real_->list_folder(path);
  const std::string prefix = path.ends_with('/') ? path : path + "/";
  std::set<std::string> names;
  for (auto at = machine_.files.lower_bound(prefix); at != machine_.files.end() && at->first.starts_with(prefix);
       ++at) {
    std::string_view rest = std::string_view(at->first).substr(prefix.size());
    names.emplace(take_until(rest, '/'));
  }
  if (names.empty()) return tl::unexpected(ENOENT);
  return std::vector(names.begin(), names.end());
}

SysResult<std::string> FakeKernel::read_link(const std::string& path) {
  return is_process_file(path) ? real_->read_link(path) : tl::unexpected(ENOENT);
}

SysResult<UniqueFd> FakeKernel::open_folder(const std::string& path) {
  return list_folder(path).and_then([&](const auto&) { return real_->open_folder("/"); });
}

std::string FakeKernel::release() { return fmt::format("{}.{}.0", machine_.version.major, machine_.version.minor); }

kernel::Credentials FakeKernel::credentials() { return {::geteuid(), machine_.is_privileged, machine_.is_privileged}; }

bool FakeKernel::raise_file_limit() {
  return std::exchange(machine_.soft_file_limit, machine_.hard_file_limit) != machine_.hard_file_limit;
}

}  // namespace sonde::testing
