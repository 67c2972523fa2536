#include "kernel/bpf_object.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <vector>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "embedded/busy_loop_bpf.h"

namespace sonde::kernel {
namespace {

// libbpf's warnings, among them the verifier's log. Its callback has no argument of ours.
thread_local std::string libbpf_log;

int keep_libbpf_warning(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || ::vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&std::free)> owned(text, std::free);
  libbpf_log += text;
  return 0;
}

class LibbpfObject : public BpfObject {
 public:
  LibbpfObject(std::string_view needs, Notes& notes) : needs_(needs), notes_(notes) {}
  LibbpfObject(const LibbpfObject&) = delete;
  LibbpfObject& operator=(const LibbpfObject&) = delete;
  ~LibbpfObject() override {
    for (; !links_.empty(); links_.pop_back()) bpf_link__destroy(links_.back());
    bpf_object__close(object_);
  }

  Result<> load(const BpfRequest& request) {
    libbpf_set_print(keep_libbpf_warning);
    bpf_object_open_opts options{};
    options.sz = sizeof options;
    options.object_name = "sonde";
    object_ = bpf_object__open_mem(request.elf.data(), request.elf.size(), &options);
    SONDE_TRY(check(object_ ? 0 : -errno, "read a BPF program"));
    for (const auto& [name, size] : request.map_sizes) {
      SONDE_TRY(check(bpf_map__set_max_entries(SONDE_TRY(find_map(name)), size), "size a BPF map"));
    }
    for (const std::string& name : request.unused_programs)
      bpf_program__set_autoload(SONDE_TRY(find_program(name)), false);
    if (const ByteSpan constants = request.constants; !constants.empty()) {
      SONDE_TRY(check(bpf_map__set_initial_value(SONDE_TRY(find_map(".rodata")), constants.data(), constants.size()),
                      "set a BPF program's constants"));
    }
    return check(bpf_object__load(object_), "load a BPF program");
  }

  Result<> update(const std::string& map, ByteSpan key, ByteSpan value) override {
    const bpf_map* found = SONDE_TRY(find_map(map));
    return check(bpf_map__update_elem(found, key.data(), key.size(), value.data(), value.size(), BPF_ANY),
                 "fill a BPF map");
  }

  Result<> look_up(const std::string& map, ByteSpan key, std::span<std::byte> value) override {
    const bpf_map* found = SONDE_TRY(find_map(map));
    return check(bpf_map__lookup_elem(found, key.data(), key.size(), value.data(), value.size(), 0), "read a BPF map");
  }

  Result<std::unique_ptr<BpfRing>> add_ring(const std::string& map, uint32_t index, size_t size,
                                            size_t largest_record) override {
    auto ring = SONDE_TRY(BpfRing::create(size, largest_record));
    SONDE_TRY(update(map, value_bytes(index), value_bytes(ring->fd())));
    return ring;
  }

  Result<> attach(const std::string& program) override {
    return hold(bpf_program__attach(SONDE_TRY(find_program(program))));
  }

  Result<> attach_to_event(const std::string& program, int event_fd) override {
    const bpf_program* found = SONDE_TRY(find_program(program));
    return check(::ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(found)) == 0 ? 0 : -errno,
                 "attach a BPF program");
  }

  Result<> attach_to_probe(const std::string& program, int event_fd, uint64_t cookie) override {
    bpf_link_create_opts options{};
    options.sz = sizeof options;
    options.perf_event.bpf_cookie = cookie;
    const int link =
        bpf_link_create(bpf_program__fd(SONDE_TRY(find_program(program))), event_fd, BPF_PERF_EVENT, &options);
    SONDE_TRY(check(link, "attach a BPF program"));
    event_links_.emplace_back(link);
    return {};
  }

  Result<> attach_uprobe(const std::string& program, const Uprobe& probe, uint64_t cookie) override {
    bpf_uprobe_opts options{};
    options.sz = sizeof options;
    options.bpf_cookie = cookie;
    options.retprobe = probe.is_return;
    return hold(bpf_program__attach_uprobe_opts(SONDE_TRY(find_program(program)), probe.pid, probe.path.c_str(),
                                                probe.offset, &options));
  }

  Result<> run(const std::string& program, int times) override {
    const std::array<std::byte, 64> packet{};
    bpf_test_run_opts options{};
    options.sz = sizeof options;
    options.data_in = packet.data();
    options.data_size_in = packet.size();
    options.repeat = times;
    const int result = bpf_prog_test_run_opts(bpf_program__fd(SONDE_TRY(find_program(program))), &options);
    return check(result == -EINTR ? 0 : result, "run a BPF program");
  }

 private:
  // `result` is a negated errno on failure.
  Result<> check(int result, std::string_view step) const {
    const std::string log = std::exchange(libbpf_log, {});
    if (result >= 0) return {};
    const std::string what = "cannot " + std::string(step);
    if (result == -EPERM) return fail_errno(what, EPERM, "run as root, or with CAP_BPF and CAP_PERFMON");
    if (!log.empty()) notes_.detail(log);
    const bool hides_log = !log.empty() && notes_.verbosity() <= 0;
    return fail_errno(what, -result, "this needs " + needs_ + (hides_log ? "; -v shows the kernel's reason" : ""));
  }

  Result<bpf_map*> find_map(const std::string& name) const {
    if (bpf_map* found = bpf_object__find_map_by_name(object_, name.c_str())) return found;
    return fail("there is no BPF map " + name);
  }

  Result<bpf_program*> find_program(const std::string& name) const {
    if (bpf_program* found = bpf_object__find_program_by_name(object_, name.c_str())) return found;
    return fail("there is no BPF program " + name);
  }

  Result<> hold(bpf_link* link) {
    SONDE_TRY(check(link ? 0 : -errno, "attach a BPF program"));
    links_.push_back(link);
    return {};
  }

  std::string needs_;
  Notes& notes_;
  bpf_object* object_ = nullptr;
  std::vector<bpf_link*> links_;
  std::vector<UniqueFd> event_links_;
};

}  // namespace

Result<std::unique_ptr<BpfObject>> load_with_libbpf(const BpfRequest& request, Notes& notes) {
  auto object = std::make_unique<LibbpfObject>(request.needs, notes);
  SONDE_TRY(object->load(request));
  return object;
}

PidNamespace own_pid_namespace() {
  constexpr ino_t outermost = 0xeffffffc;
  struct stat status{};
  if (::stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == outermost) return {};
  return {uint64_t{major(status.st_dev)} << 20 | minor(status.st_dev), status.st_ino};
}

BpfRequest busy_loop_request() { return {embedded::busy_loop_bpf, "a kernel built with CONFIG_BPF_SYSCALL"}; }

}  // namespace sonde::kernel
