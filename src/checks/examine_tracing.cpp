// What the kernel shows of itself: its symbols and code, tracefs, probes and BPF.
#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "base/lines.h"
#include "checks/examiner.h"
#include "kernel/dynamic_events.h"
#include "kernel/loaded_bpf.h"
#include "kernel/machine.h"
#include "kernel/process_status.h"
#include "kernel/symbols.h"

namespace sonde::checks {
namespace {

bool has_some_address(std::string_view kallsyms) {
  for (LineReader lines(kallsyms); auto line = lines.next();) {
    if (parse_hex(take_word(*line)).value_or(0) != 0) return true;
  }
  return false;
}

Finding needs_kernel_option(Topic topic, std::string why, std::string_view option) {
  return {topic, Finding::State::no, std::move(why), {}, fmt::format("use a kernel built with {}", option)};
}

}  // namespace

bool Examiner::is_locked_down() const {
  return kernel_.read_file("/sys/kernel/security/lockdown").value_or("").find("[confidentiality]") != std::string::npos;
}

Finding Examiner::kernel_addresses() const {
  using enum Finding::State;
  constexpr Topic topic = Topic::kernel_addresses;
  const auto text = kernel_.read_file("/proc/kallsyms");
  if (!text || text->empty()) {
    if (in_container_)
      return {topic, no, "the container masks /proc/kallsyms", "docker run --security-opt systempaths=unconfined ..."};
    return needs_kernel_option(topic, "/proc/kallsyms is missing or cannot be read", "CONFIG_KALLSYMS");
  }
  if (has_some_address(*text)) return {topic, ok, "kernel functions have names"};
  const kernel::HiddenAddresses hidden = kernel::explain_hidden_addresses(kernel_);
  if (hidden.command.empty()) return needs_capability(topic, hidden.why, "SYSLOG");
  return needs_setting(topic, hidden.why, hidden.command);
}

Finding Examiner::kernel_instructions() const {
  using enum Finding::State;
  constexpr Topic topic = Topic::kernel_instructions;
  // It is not a link, but asking so shows whether it is there without opening it.
  const auto link = kernel_.read_link("/proc/kcore");
  const bool is_missing = !link && link.error() == ENOENT;
  if (is_missing || is_locked_down() || in_container_) {
    const char* why = is_missing      ? "there is no /proc/kcore"
                      : in_container_ ? "containers mask /proc/kcore"
                                      : "lockdown closes /proc/kcore";
    return {topic,
            limited,
            fmt::format("{}, so annotate needs a vmlinux", why),
            {},
            "install the kernel's debug package, or set DEBUGINFOD_URLS"};
  }
  if (kernel::has_capability(kernel_, kernel::Capability::raw_io)) return {topic, ok, "annotate reads /proc/kcore"};
  return needs_capability(topic, "/proc/kcore may not be read, so annotate needs a vmlinux", "SYS_RAWIO", limited);
}

std::vector<Finding> Examiner::tracing() const {
  using enum Finding::State;
  const Result<std::string> tracefs = kernel::find_tracefs(kernel_);
  const auto usual = kernel_.list_folder("/sys/kernel/tracing");
  const auto known = kernel_.read_file(tracefs.value_or("") + "/events/header_page");
  const bool is_forbidden = tracefs ? !known && known.error() == EACCES : !usual && usual.error() == EACCES;
  std::vector<Finding> findings;
  if (is_forbidden) {
    const std::string folder = tracefs.value_or("/sys/kernel/tracing");
    findings.push_back(
        {Topic::tracefs, no, "this user may not read " + folder, as_root(kernel::command_to_open_tracefs(folder))});
  } else if (tracefs) {
    findings.push_back({Topic::tracefs, ok, "tracepoints are listed in " + *tracefs});
  } else if (in_container_) {
    findings.push_back(
        {Topic::tracefs, no, tracefs.error().why, "docker run -v /sys/kernel/tracing:/sys/kernel/tracing ..."});
  } else if (kernel_.read_file("/proc/filesystems").value_or("tracefs").find("tracefs") == std::string::npos) {
    return {needs_kernel_option(Topic::tracefs, "this kernel has no tracing", "CONFIG_EVENT_TRACING")};
  } else {
    findings.push_back(
        {Topic::tracefs, no, tracefs.error().why, as_root("mount -t tracefs nodev /sys/kernel/tracing")});
  }
  const Finding reach = findings.back();
  const auto through_tracefs = [&](Topic topic) { return Finding{topic, no, reach.text, reach.command}; };

  if (paranoid_ >= 0 && !credentials_.may_monitor) {
    findings.push_back(refused(Topic::tracepoint_fields, EACCES, -1));
  } else if (const int error =
                 try_event({.type = perfdata::event_type::software, .config = perfdata::software_event::dummy})) {
    findings.push_back(refused(Topic::tracepoint_fields, error, -1));
  } else {
    findings.push_back(reach.state == ok ? Finding{Topic::tracepoint_fields, ok, "trace, sched and lock work"}
                                         : through_tracefs(Topic::tracepoint_fields));
  }

  const auto events = kernel::DynamicEvents::open(kernel_);
  for (const bool in_kernel : {false, true}) {
    const Topic topic = in_kernel ? Topic::kprobes : Topic::uprobes;
    if (events && !events->supports(in_kernel ? kernel::DynamicKind::kprobe : kernel::DynamicKind::uprobe)) {
      findings.push_back(needs_kernel_option(topic,
                                             in_kernel ? "this kernel has no kprobes" : "this kernel has no uprobes",
                                             in_kernel ? "CONFIG_KPROBE_EVENTS" : "CONFIG_UPROBE_EVENTS"));
    } else if (credentials_.uid != 0 || !credentials_.may_monitor) {
      findings.push_back(needs_capability(topic, "only root may add probes", "SYS_ADMIN"));
    } else if (is_locked_down()) {
      findings.push_back({topic, no, "the kernel is locked down", {}, "boot with lockdown=integrity"});
    } else if (reach.state != ok) {
      findings.push_back(through_tracefs(topic));
    } else {
      findings.push_back(
          {topic, ok,
           in_kernel ? "probe works in the kernel and its modules" : "probe -x works in programs and libraries"});
    }
  }
  return findings;
}

Finding Examiner::bpf_programs() const {
  using enum Finding::State;
  constexpr Topic topic = Topic::bpf_programs;
  const auto first = bpf_.next_id(0);
  if (!first && first.error() == ENOSYS && !has_seccomp_)
    return needs_kernel_option(topic, "this kernel has no BPF", "CONFIG_BPF_SYSCALL");
  if (!first && first.error() != ENOENT) {
    if (kernel::has_capability(kernel_, kernel::Capability::admin)) {
      return {topic,
              no,
              "a seccomp filter or a security module forbids the bpf system call",
              {},
              "allow that call for sonde"};
    }
    return needs_capability(topic, "they may not be listed, so only those that load while recording have names",
                            "SYS_ADMIN", limited);
  }
  if (kernel::read_number(kernel_, "/proc/sys/net/core/bpf_jit_enable") == 0) {
    return needs_setting(topic, "they are interpreted, so their time shows as the interpreter's",
                         "sysctl -w net.core.bpf_jit_enable=1", limited);
  }
  if (const Finding addresses = kernel_addresses(); addresses.state != ok) {
    return {topic, limited, "their addresses are hidden, as the kernel's are", addresses.command, addresses.advice};
  }
  return {topic, ok, "they have names, source lines and code"};
}

Finding Examiner::kernel_types() const {
  const auto tables = kernel_.list_folder("/sys/kernel/btf");
  if (tables && std::ranges::count(*tables, "vmlinux")) {
    return {Topic::kernel_types, Finding::State::ok, "probe finds parameters without debug info"};
  }
  return needs_kernel_option(Topic::kernel_types, "there is no BTF, so probe needs debug info for variables",
                             "CONFIG_DEBUG_INFO_BTF");
}

}  // namespace sonde::checks
