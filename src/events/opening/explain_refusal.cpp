// An errno says little, so the cause is worked out from the event, its place and the machine's settings.
#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "base/text.h"
#include "events/catalog.h"
#include "events/opening/attr_features.h"
#include "events/opening/fallbacks.h"
#include "events/opening/open_event.h"
#include "kernel/machine.h"
#include "kernel/process_status.h"

namespace sonde::events {
namespace {

struct Cause {
  std::string why;
  std::string remedy;
};
using MaybeCause = std::optional<Cause>;

int64_t setting(const Refusal& refusal, std::string_view name, int64_t otherwise) {
  return kernel::read_sysctl(refusal.kernel, name).value_or(otherwise);
}

MaybeCause paranoid_cause(const Refusal& refusal) {
  const perfdata::Attr& attr = refusal.event.attr;
  const int64_t paranoid = kernel::paranoia_level(refusal.kernel);
  const auto needs = [&](std::string_view what, int level, std::string_view otherwise = {}) {
    return Cause{fmt::format("kernel.perf_event_paranoid is {}, which keeps {} from ordinary users", paranoid, what),
                 fmt::format("{}run as root{}, or have root run: sysctl kernel.perf_event_paranoid={}", otherwise,
                             paranoid > 2 ? "" : " or with CAP_PERFMON", level)};
  };
  if (refusal.place.tid == kernel::any_thread && paranoid > 0) {
    return needs("whole CPUs", 0, refusal.event.is_uncore ? "" : "measure a command or a process of yours, ");
  }
  if (paranoid > 2) return needs("all events", 2);
  const Pmu* pmu = refusal.event.is_core ? refusal.pmus.find(refusal.event.pmu) : nullptr;
  const auto any_thread = pmu ? pmu->format("any") : std::nullopt;
  if (paranoid > 0 && any_thread && attr.type == pmu->type() && any_thread->get(attr) != 0) {
    return needs("events that count both threads of a core", 0);
  }
  if (paranoid == 2 && !attr.exclude_kernel) return needs("the kernel", 1, "measure user code with ':u', ");
  if (paranoid == 2 && attr.samples(perfdata::sample_field::phys_addr)) return needs("physical addresses", 1);
  if (paranoid == 2 && attr.branch_sample_type & (perfdata::branch_kind::kernel | perfdata::branch_kind::hv)) {
    return needs("the kernel's branches", 1, "use '-j any,u', ");
  }
  if (paranoid >= 0 && refusal.error == EPERM && attr.type == perfdata::event_type::tracepoint) {
    return needs("this tracepoint's data", -1);
  }
  return std::nullopt;
}

Cause denial_cause(const Refusal& refusal) {
  const kernel::Credentials credentials = refusal.kernel.credentials();
  if (!credentials.may_monitor) {
    const std::string task = std::to_string(refusal.place.tid);
    const auto owner = parse_unsigned(kernel::status_field(refusal.kernel, task, "Uid"));
    if (owner && *owner != credentials.uid) {
      return {fmt::format("thread {} ({}) belongs to the user with id {}", task,
                          kernel::status_field(refusal.kernel, task, "Name"), *owner),
              "run as that user, or with CAP_PERFMON; `sonde doctor` shows what is allowed here"};
    }
    if (MaybeCause cause = paranoid_cause(refusal)) return *cause;
    if (refusal.event.attr.namespaces || refusal.event.pmu.ends_with("probe")) {
      return {"probes and --namespaces are only for privileged users", "run as root"};
    }
  }
  if (kernel::status_field(refusal.kernel, "self", "Seccomp") == "2") {
    return {"a seccomp filter, as containers have, forbids perf_event_open",
            "start the container with --cap-add PERFMON, or with a profile that allows the call"};
  }
  return {"the kernel denies it, by a security module, by lockdown or because the process may not be traced",
          "the kernel's audit log may name the rule; `sonde doctor` shows what is allowed here"};
}

// Whether the event would open by itself after a change, which shows that the change removed the cause.
bool opens_after(const Refusal& refusal, void (*change)(perfdata::Attr&)) {
  perfdata::Attr attr = refusal.event.attr;
  change(attr);
  kernel::EventTarget place = refusal.place;
  place.leader_fd = -1;
  return open_event(refusal.kernel, refusal.pmus, attr, place).has_value();
}

// As AMD's IBS does before Linux 6.2.
bool opens_only_on_cpus(const Refusal& refusal) {
  if (refusal.place.tid == kernel::any_thread) return false;
  perfdata::Attr attr = refusal.event.attr;
  attr.inherit = attr.enable_on_exec = 0;
  attr.disabled = 1;
  const kernel::EventTarget place{.tid = kernel::any_thread, .cpu = std::max(refusal.place.cpu, 0)};
  return open_event(refusal.kernel, refusal.pmus, attr, place).has_value();
}

MaybeCause setting_cause(const Refusal& refusal) {
  const perfdata::Attr& attr = refusal.event.attr;
  const int64_t limit = setting(refusal, "perf_event_max_sample_rate", INT64_MAX);
  if (attr.freq && attr.sample_period > static_cast<uint64_t>(limit)) {
    return Cause{
        fmt::format("{} Hz is above kernel.perf_event_max_sample_rate, which is {}", attr.sample_period, limit),
        fmt::format("use -F {}, or raise that setting with sysctl", limit)};
  }
  if (const AttrFeature* feature = find_missing_feature(refusal.kernel, attr)) {
    return Cause{fmt::format("Linux {} lacks {}", refusal.kernel.release(), feature->name),
                 fmt::format("do without it, or use Linux {} or later", feature->since)};
  }
  return std::nullopt;
}

MaybeCause tested_cause(const Refusal& refusal) {
  using perfdata::Attr;
  const Attr& attr = refusal.event.attr;
  if (refusal.event.is_member && opens_after(refusal, [](Attr&) {})) {
    return Cause{fmt::format("it does not fit in the group of {}, which must be on the counters all at once",
                             refusal.group.front().name),
                 "make smaller groups, or add ':W' to let this one be broken up"};
  }
  if (attr.precise_ip && opens_after(refusal, [](Attr& a) { a.precise_ip = 0; })) {
    return Cause{attr.sample_period
                     ? fmt::format("its PMU cannot give it precision {}", static_cast<int>(attr.precise_ip))
                     : "precision is only for sampling",
                 "use ':P' for the highest precision that there is"};
  }
  if (attr.branch_sample_type && opens_after(refusal, [](Attr& a) {
        a.sample_type &= ~perfdata::sample_field::branch_stack;
        a.branch_sample_type = 0;
      })) {
    return Cause{refusal.event.is_core ? "this CPU does not keep such records of branches"
                                       : "only the CPU's own events come with records of branches",
                 "for call stacks, use -g instead"};
  }
  if (is_refused_for_clock(refusal)) {
    return Cause{"that clock cannot be read in its interrupt", "use '-k monotonic' or '-k monotonic_raw'"};
  }
  if (opens_after(refusal, [](Attr& a) {
        a.exclude_user = a.exclude_kernel = a.exclude_hv = a.exclude_idle = a.exclude_host = a.exclude_guest = 0;
      })) {
    return Cause{"its PMU cannot leave out a part of what runs", "remove the modifiers u, k, h, I, G and H"};
  }
  if (attr.sample_period && opens_after(refusal, [](Attr& a) { a = {a.type, a.size, a.config}; })) {
    return Cause{"its PMU can count it, but cannot sample it with these settings", "count it with 'sonde stat'"};
  }
  if (opens_only_on_cpus(refusal)) {
    return Cause{fmt::format("on this kernel the PMU {} follows CPUs, not threads", refusal.event.pmu),
                 "add -a, which measures every process, and choose yours afterwards with --comms or --pid"};
  }
  return std::nullopt;
}

Cause unsupported_cause(const Refusal& refusal) {
  const OpenedEvent& event = refusal.event;
  if (event.is_core && refusal.pmus.cores().empty()) {
    return {why_no_counters(refusal.kernel), event.attr.branch_sample_type
                                                 ? "branch records need them; for call stacks, use -g instead"
                                                 : "use cpu-clock for time; 'sonde list' shows what else works here"};
  }
  if (MaybeCause cause = setting_cause(refusal)) return *cause;
  if (MaybeCause cause = tested_cause(refusal)) return *cause;
  if (event.attr.exclude_kernel && !event.demands.privilege_levels && !event.is_core) {
    return {"its PMU cannot leave out the kernel, which kernel.perf_event_paranoid keeps from ordinary users",
            "run as root or with CAP_PERFMON, or have root run: sysctl kernel.perf_event_paranoid=1"};
  }
  if (event.attr.type == perfdata::event_type::breakpoint) {
    return {"the CPU cannot watch that address, length or kind of access",
            "align the address to a length of 1, 2, 4 or 8; x86 cannot watch reads alone"};
  }
  if (refusal.error == ENODEV) return {fmt::format("CPU {} is offline or lacks it", refusal.place.cpu)};
  return {refusal.error == EINVAL ? fmt::format("the PMU {} does not accept it as written", event.pmu)
                                  : "this machine does not have that event",
          "'sonde list' shows what works here"};
}

Cause cause_of(const Refusal& refusal) {
  switch (refusal.error) {
    case EACCES:
    case EPERM:
      return denial_cause(refusal);
    case EMFILE:
      return {fmt::format("each event needs a descriptor for each thread and CPU, and the hard limit is {}",
                          refusal.kernel.file_limit()),
              "raise it with 'ulimit -Hn', or measure fewer threads or events"};
    case EOVERFLOW:
      return {fmt::format("{} frames are more than kernel.perf_event_max_stack, which is {}",
                          refusal.event.attr.sample_max_stack, setting(refusal, "perf_event_max_stack", 127)),
              "ask for fewer, or raise that setting with sysctl"};
    case ENODATA:
      return {
          "on this CPU the event gives true data only in a group that mem-loads-aux leads",
          fmt::format("write '{{{0}/mem-loads-aux/,{0}/mem-loads/}}:P', or use 'sonde mem record'", refusal.event.pmu)};
    case ENOSPC:
      return {"the CPU has no breakpoint register or counter left for it", "use fewer at once"};
    case EBUSY:
      return {"another user holds its PMU", "stop the other profiler or tracer"};
    case ENOSYS:
      return {"this kernel or sandbox has no perf_event_open", "use a kernel built with CONFIG_PERF_EVENTS"};
    case E2BIG:
      return setting_cause(refusal).value_or(Cause{"its group is too large to be read", "make smaller groups"});
    default:
      return means_unsupported(refusal.error) ? unsupported_cause(refusal) : Cause{errno_text(refusal.error)};
  }
}

}  // namespace

bool is_refused_for_clock(const Refusal& refusal) {
  return refusal.event.attr.use_clockid &&
         opens_after(refusal, [](perfdata::Attr& attr) { attr.use_clockid = 0, attr.clockid = 0; });
}

Error explain_refusal(const Refusal& refusal) {
  Cause cause = cause_of(refusal);
  return {fmt::format("cannot {} {}", refusal.event.attr.sample_period ? "sample" : "count", refusal.event.name),
          std::move(cause.why), std::move(cause.remedy)};
}

}  // namespace sonde::events
