// Which events open, and the limits on them. The kernel is asked; its settings only explain a refusal.
#include <algorithm>
#include <cerrno>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "events/catalog.h"
#include "features/doctor/examiner.h"
#include "kernel/machine.h"
#include "kernel/process_status.h"

namespace sonde::features {
namespace {

using State = Finding::State;

constexpr perfdata::Attr timer_attr{
    .type = perfdata::event_type::software, .config = perfdata::software_event::cpu_clock, .sample_period = 1'000'000};

perfdata::Attr in_user_code(perfdata::Attr attr) {
  attr.exclude_kernel = attr.exclude_hv = 1;
  return attr;
}

// The first namespace has this number on every Linux.
bool has_own_process_ids(kernel::Kernel& kernel) {
  const auto link = kernel.read_link("/proc/self/ns/pid");
  return link && *link != "pid:[4026531836]";
}

}  // namespace

Examiner::Examiner(kernel::Kernel& kernel, const kernel::LoadedBpf& bpf)
    : kernel_(kernel),
      bpf_(bpf),
      credentials_(kernel.credentials()),
      paranoid_(kernel::paranoia_level(kernel)),
      has_seccomp_(kernel::status_field(kernel, "self", "Seccomp") == "2"),
      is_rootless_(kernel::is_in_user_namespace(kernel)),
      in_container_(is_rootless_ || has_own_process_ids(kernel)) {}

int Examiner::try_event(perfdata::Attr attr, kernel::EventTarget place) const {
  attr.disabled = 1;
  attr.size = perfdata::smallest_attr_size(attr);
  const auto opened = kernel_.open_event(attr, place);
  return opened ? 0 : opened.error();
}

std::string Examiner::as_root(const std::string& command) const {
  return credentials_.uid == 0 && !in_container_ ? command : "sudo " + command;
}

Finding Examiner::needs_setting(Topic topic, std::string why, const std::string& command, State state) const {
  return {topic, state, std::move(why), as_root(command) + (in_container_ ? "  # on the host" : "")};
}

Finding Examiner::needs_capability(Topic topic, std::string why, std::string_view capability, State state) const {
  Finding finding{topic, state, std::move(why)};
  if (is_rootless_) {
    finding.advice = "run sonde as root on the host, as a rootless container cannot be given that right";
  } else if (credentials_.uid != 0) {
    finding.command = "sudo sonde ...";
  } else if (in_container_) {
    finding.command = fmt::format("docker run --cap-add {} ...", capability);
  } else {
    finding.advice = fmt::format("have whatever starts sonde leave it CAP_{}", capability);
  }
  return finding;
}

Finding Examiner::refused(Topic topic, int error, int paranoid_level) const {
  const bool is_denied = error == EACCES || error == EPERM;
  // The setting answers EACCES, and filters answer EPERM or ENOSYS.
  if (has_seccomp_ && (error == EPERM || error == ENOSYS)) {
    const std::string why = "a seccomp filter forbids perf_event_open";
    if (in_container_) return {topic, State::no, why, "docker run --cap-add PERFMON ..."};
    return {topic, State::no, why, {}, "run sonde outside the sandbox, or allow that system call in it"};
  }
  if (error == ENOSYS) {
    return {topic, State::no, "this kernel has no perf_event_open", {}, "use a kernel built with CONFIG_PERF_EVENTS"};
  }
  if (!is_denied) return {topic, State::no, "the kernel refuses the event: " + errno_text(error)};
  // Debian's and Ubuntu's levels above 2 hold for CAP_PERFMON too.
  const bool is_exempt =
      paranoid_ > 2 ? kernel::has_capability(kernel_, kernel::Capability::admin) : credentials_.may_monitor;
  if (paranoid_ > paranoid_level && !is_exempt) {
    return needs_setting(topic, fmt::format("kernel.perf_event_paranoid is {}", paranoid_),
                         fmt::format("sysctl -w kernel.perf_event_paranoid={}", paranoid_level));
  }
  return {topic,
          State::no,
          "a security module or the kernel's lockdown denies it",
          {},
          "the kernel's audit log names the rule"};
}

Finding Examiner::container() const {
  if (!in_container_) return {Topic::container, State::ok, "none"};
  if (!has_own_process_ids(kernel_))
    return {Topic::container, State::limited, "a user namespace, whose root has no rights over the kernel"};
  return {Topic::container, State::limited,
          fmt::format("{}; processes outside it have no names or ids", is_rootless_ ? "yes, a rootless one" : "yes"),
          "docker run --pid host ..."};
}

Finding Examiner::own_programs() const {
  if (const int error = try_event(in_user_code(timer_attr))) return refused(Topic::own_programs, error, 2);
  return {Topic::own_programs, State::ok, "record, stat and top work on your processes"};
}

Finding Examiner::kernel_code() const {
  if (const int error = try_event(timer_attr)) return refused(Topic::kernel_code, error, 1);
  return {Topic::kernel_code, State::ok, "their time in the kernel is sampled too"};
}

Finding Examiner::whole_machine() const {
  const std::vector<int> cpus = kernel::online_cpus(kernel_);
  if (const int error = try_event(timer_attr, {.cpu = cpus.empty() ? 0 : cpus.front()})) {
    return refused(Topic::whole_machine, error, 0);
  }
  const auto cgroups = kernel::find_cgroup_root(kernel_);
  if (cgroups) return {Topic::whole_machine, State::ok, "-a, -C and -G work"};
  return {Topic::whole_machine, State::limited, "-a and -C work, but not -G, as " + cgroups.error().why,
          as_root("mount -t cgroup2 none /sys/fs/cgroup")};
}

Finding Examiner::other_users() const {
  const bool may_read_maps = kernel::has_capability(kernel_, kernel::Capability::ptrace);
  if (may_read_maps) return {Topic::other_users, State::ok, "-p and -u reach any process, and its code has names"};
  if (!credentials_.may_monitor)
    return needs_capability(Topic::other_users, "-p and -u reach only your own processes", "SYS_PTRACE");
  return needs_capability(Topic::other_users, "their maps may not be read, so their code has no names", "SYS_PTRACE",
                          State::limited);
}

std::vector<Finding> Examiner::counters() const {
  events::PmuSet pmus(kernel_);
  const std::vector<const events::Pmu*> cores = pmus.cores();
  if (cores.empty()) {
    return {{Topic::counters,
             State::no,
             events::why_no_counters(kernel_),
             {},
             "a timer is used instead; on a virtual machine, turn on its PMU (QEMU: -cpu host)"}};
  }
  const perfdata::Attr cycles = in_user_code({.type = perfdata::event_type::hardware, .sample_period = 1'000'000});
  if (const int error = try_event(cycles)) return {refused(Topic::counters, error, 2)};

  std::vector<std::string> names;
  names.reserve(cores.size());
  for (const events::Pmu* core : cores) names.push_back(core->name());
  const std::string text = fmt::format("cycles and other events, from {}", fmt::join(names, " and "));
  std::vector<Finding> findings = {{Topic::counters, State::ok, text}};
  if (kernel::read_sysctl(kernel_, "nmi_watchdog") == 1) {
    findings = {needs_setting(Topic::counters, text + "; the watchdog holds one counter",
                              "sysctl -w kernel.nmi_watchdog=0", State::limited)};
  }

  findings.push_back(precise_samples(cycles, pmus.find("ibs_op") != nullptr));

  findings.push_back(branch_records(cycles));
  return findings;
}

Finding Examiner::precise_samples(perfdata::Attr cycles, bool has_ibs) const {
  constexpr Topic topic = Topic::precise_samples;
  cycles.precise_ip = 1;
  if (try_event(cycles) == 0) return {topic, State::ok, "samples land on the very instruction"};
  if (!has_ibs) return {topic, State::no, "the CPU offers none, so samples land a few instructions late"};
  if (credentials_.may_monitor) return {topic, State::ok, "from IBS, which may need -a"};
  return needs_capability(topic, "IBS cannot leave out the kernel", "PERFMON");
}

Finding Examiner::branch_records(perfdata::Attr cycles) const {
  cycles.sample_type = perfdata::sample_field::branch_stack;
  cycles.branch_sample_type = perfdata::branch_kind::any | perfdata::branch_kind::user;
  if (try_event(cycles) == 0) return {Topic::branch_records, State::ok, "record -b and -j work"};
  return {Topic::branch_records, State::no, "the CPU keeps none, or its hypervisor hides them"};
}

std::vector<Finding> Examiner::limits() const {
  const uint64_t cpus = std::max<size_t>(1, kernel::online_cpus(kernel_).size());
  std::vector<Finding> findings = {locked_memory(cpus), open_files(cpus)};
  if (const auto most = kernel::read_sysctl(kernel_, "perf_event_max_sample_rate"))
    findings.push_back(sample_rate(*most));
  return findings;
}

Finding Examiner::locked_memory(uint64_t cpus) const {
  constexpr Topic topic = Topic::locked_memory;
  if (credentials_.may_lock_memory || paranoid_ < 0 || kernel_.locked_memory_limit() == UINT64_MAX) {
    return {topic, State::ok, "buffers may have any size"};
  }
  // A ring of this size holds 15 ms of the fullest stack copies, and has a control page.
  constexpr uint64_t wanted_kb = 1028;
  const uint64_t ring_kb =
      kernel::read_sysctl(kernel_, "perf_event_mlock_kb").value_or(516) + (kernel_.locked_memory_limit() >> 10) / cpus;
  if (ring_kb >= wanted_kb) return {topic, State::ok, fmt::format("{} KB of buffers for each CPU", ring_kb)};
  return needs_setting(topic, fmt::format("{} KB of buffers for each CPU, so -g cuts deep stacks", ring_kb),
                       "sysctl -w kernel.perf_event_mlock_kb=4100", State::limited);
}

Finding Examiner::open_files(uint64_t cpus) const {
  kernel_.raise_file_limit();  // As any recording does, and only for this process.
  constexpr uint64_t wanted_threads = 1000;
  const uint64_t threads = kernel_.file_limit() / cpus;
  const std::string text = fmt::format("{}, enough for one event on {} threads with -p", kernel_.file_limit(), threads);
  if (threads >= wanted_threads) return {Topic::open_files, State::ok, text};
  const uint64_t wanted = std::min<uint64_t>(4096 * cpus, 1 << 20);
  return {Topic::open_files, State::limited, text,
          in_container_ ? fmt::format("docker run --ulimit nofile={} ...", wanted)
                        : as_root(fmt::format("prlimit --pid $$ --nofile={}", wanted))};
}

Finding Examiner::sample_rate(int64_t most) const {
  constexpr int64_t default_rate = 4000;
  if (most >= default_rate) return {Topic::sample_rate, State::ok, fmt::format("up to {} Hz", most)};
  return needs_setting(Topic::sample_rate, fmt::format("at most {} Hz, where {} is the default", most, default_rate),
                       "sysctl -w kernel.perf_event_max_sample_rate=100000", State::limited);
}

}  // namespace sonde::features
