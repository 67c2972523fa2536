// What the kernel shows of itself: its symbols and code, tracefs, probes and BPF.
#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "base/lines.h"
#include "features/doctor/examiner.h"
#include "kernel/dynamic_events.h"
#include "kernel/loaded_bpf.h"
#include "kernel/machine.h"
#include "kernel/process_status.h"
#include "kernel/stack_copier.h"
#include "kernel/symbols.h"

namespace sonde::features {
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
  const std::optional<Finding> reach = tracefs();
  if (!reach) return {needs_kernel_option(Topic::tracefs, "this kernel has no tracing", "CONFIG_EVENT_TRACING")};
  return {*reach, tracepoint_fields(*reach), probes(kernel::DynamicKind::uprobe, *reach),
          probes(kernel::DynamicKind::kprobe, *reach)};
}

std::optional<Finding> Examiner::tracefs() const {
  using enum Finding::State;
  constexpr Topic topic = Topic::tracefs;
  const Result<std::string> found = kernel::find_tracefs(kernel_);
  const auto usual = kernel_.list_folder("/sys/kernel/tracing");
  const auto known = kernel_.read_file(found.value_or("") + "/events/header_page");
  if (found ? !known && known.error() == EACCES : !usual && usual.error() == EACCES) {
    const std::string folder = found.value_or("/sys/kernel/tracing");
    return Finding{topic, no, "this user may not read " + folder, as_root(kernel::command_to_open_tracefs(folder))};
  }
  if (found) return Finding{topic, ok, "tracepoints are listed in " + *found};
  if (in_container_)
    return Finding{topic, no, found.error().why, "docker run -v /sys/kernel/tracing:/sys/kernel/tracing ..."};
  if (kernel_.read_file("/proc/filesystems").value_or("tracefs").find("tracefs") == std::string::npos)
    return std::nullopt;
  return Finding{topic, no, found.error().why, as_root("mount -t tracefs nodev /sys/kernel/tracing")};
}

Finding Examiner::tracepoint_fields(const Finding& reach) const {
  using enum Finding::State;
  constexpr Topic topic = Topic::tracepoint_fields;
  if (paranoid_ >= 0 && !credentials_.may_monitor) return refused(topic, EACCES, -1);
  if (const int error =
          try_event({.type = perfdata::event_type::software, .config = perfdata::software_event::dummy})) {
    return refused(topic, error, -1);
  }
  if (reach.state != ok) return {topic, no, reach.text, reach.command};
  return {topic, ok, "trace, sched and lock work"};
}

Finding Examiner::probes(kernel::DynamicKind kind, const Finding& reach) const {
  using enum Finding::State;
  const bool in_kernel = kind == kernel::DynamicKind::kprobe;
  const Topic topic = in_kernel ? Topic::kprobes : Topic::uprobes;
  if (const auto events = kernel::DynamicEvents::open(kernel_); events && !events->supports(kind)) {
    return in_kernel ? needs_kernel_option(topic, "this kernel has no kprobes", "CONFIG_KPROBE_EVENTS")
                     : needs_kernel_option(topic, "this kernel has no uprobes", "CONFIG_UPROBE_EVENTS");
  }
  if (credentials_.uid != 0 || !credentials_.may_monitor)
    return needs_capability(topic, "only root may add probes", "SYS_ADMIN");
  if (is_locked_down()) return {topic, no, "the kernel is locked down", {}, "boot with lockdown=integrity"};
  if (reach.state != ok) return {topic, no, reach.text, reach.command};
  return {topic, ok,
          in_kernel ? "probe works in the kernel and its modules" : "probe -x works in programs and libraries"};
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

Finding Examiner::whole_stacks() const {
  using enum Finding::State;
  constexpr Topic topic = Topic::whole_stacks;
  Output unseen;
  Notes notes(unseen);
  const auto loaded = kernel::load_stack_copier(kernel_, 1 << 20, 1, 1 << 20, notes);
  if (loaded) return {topic, ok, "-g copies whole stacks, with a BPF program"};
  const std::string text = "-g truncates stacks beyond 63 KB, as compilers have, which a BPF program would copy whole";
  return {topic, limited, text, {}, loaded.error().remedy + "; or record with --pause"};
}

Finding Examiner::kernel_types() const {
  const auto tables = kernel_.list_folder("/sys/kernel/btf");
  if (tables && std::ranges::count(*tables, "vmlinux")) {
    return {Topic::kernel_types, Finding::State::ok, "probe finds parameters without debug info"};
  }
  return needs_kernel_option(Topic::kernel_types, "there is no BTF, so probe needs debug info for variables",
                             "CONFIG_DEBUG_INFO_BTF");
}

}  // namespace sonde::features
