#include "capture/wait_events.h"

#include <ctime>

#include "base/text.h"
#include "events/sample_settings.h"
#include "kernel/machine.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {
namespace {

// A thread may switch a hundred times as often as it is sampled, and each copy takes its full size in the ring.
constexpr uint32_t waiter_stack_copy = 32 << 10;
constexpr uint32_t waker_stack_copy = 16 << 10;

struct WakingFormat {
  uint64_t id;
  size_t woken_tid_offset;
};

Result<WakingFormat> read_waking_format(kernel::Kernel& kernel) {
  const std::string folder = SONDE_TRY(kernel::find_tracefs(kernel)) + "/events/sched/sched_waking/";
  const auto id = kernel::read_number(kernel, folder + "id");
  const std::string format = kernel.read_file(folder + "format").value_or("");
  constexpr std::string_view field = "pid_t pid;\toffset:";
  const size_t at = format.find(field);
  std::string_view rest = at == format.npos ? std::string_view() : std::string_view(format).substr(at + field.size());
  const auto offset = parse_unsigned(take_until(rest, ';'));
  if (!id || !offset) return fail("cannot use sched:sched_waking", "tracefs does not describe it", "run as root");
  return WakingFormat{static_cast<uint64_t>(*id), *offset};
}

bool is_allowed_at_paranoia(kernel::Kernel& kernel, int level) {
  return kernel.credentials().may_monitor || kernel::paranoia_level(kernel) <= level;
}

}  // namespace

void add_wait_events(kernel::Kernel& kernel, bool walks_frame_pointers, events::Plan& plan) {
  namespace field = perfdata::sample_field;
  for (events::PlannedEvent& event : plan) {
    event.attr.sample_type |= field::identifier;
    event.attr.context_switch |= event.attr.task;
  }
  const perfdata::Attr first = plan.front().attr;
  const std::string cgroup = plan.front().cgroup;
  const auto add = [&](std::string_view name, uint32_t type, uint64_t config, uint32_t copy) -> perfdata::Attr& {
    const bool is_tracepoint = type == perfdata::event_type::tracepoint;
    plan.push_back({.name = std::string(name), .pmu = is_tracepoint ? "tracepoint" : "software", .cgroup = cgroup});
    perfdata::Attr& attr = plan.back().attr;
    attr = {.type = type, .config = config, .sample_period = 1};
    attr.sample_type = field::identifier | field::ip | field::tid | field::time | field::period | field::callchain |
                       (first.sample_type & (field::cpu | field::cgroup));
    attr.read_format = perfdata::read_field::id | perfdata::read_field::lost;
    attr.disabled = attr.sample_id_all = 1;
    attr.inherit = first.inherit;
    attr.enable_on_exec = first.enable_on_exec;
    attr.use_clockid = first.use_clockid;
    attr.clockid = first.clockid;
    if (walks_frame_pointers) return attr;
    attr.sample_type |= field::regs_user | field::stack_user;
    attr.sample_regs_user = events::parse_registers(kernel.architecture(), "").value_or(0);
    attr.sample_stack_user = copy;
    return attr;
  };
  // A switch happens in the kernel, so without privilege this event never fires. It still lends the waits its ids.
  perfdata::Attr& switches = add(perfdata::wait_event_name, perfdata::event_type::software,
                                 perfdata::software_event::context_switches, waiter_stack_copy);
  switches.exclude_kernel = switches.exclude_hv = !is_allowed_at_paranoia(kernel, 1);
  if (!is_allowed_at_paranoia(kernel, -1)) return;
  if (const auto format = read_waking_format(kernel))
    add("sched:sched_waking", perfdata::event_type::tracepoint, format->id, waker_stack_copy).sample_type |= field::raw;
}

WaitEvents WaitEvents::find(kernel::Kernel& kernel, const perfdata::EventTable& opened) {
  WaitEvents found;
  found.switches = opened.size() - 1;
  if (opened[found.switches].attr.type == perfdata::event_type::tracepoint) {
    found.wakings = found.switches;
    --found.switches;
    found.woken_tid_offset = read_waking_format(kernel).value_or(WakingFormat{}).woken_tid_offset;
  }
  found.samples_switches = !opened[found.switches].attr.exclude_kernel;
  found.clock = opened[found.switches].attr.clockid;
  return found;
}

std::vector<perfdata::Event> WaitEvents::stored(std::vector<perfdata::Event> events, bool keeps_switches) const {
  perfdata::Event& waits = events[switches];
  waits.name = perfdata::wait_event_name;
  waits.attr.config = perfdata::software_event::bpf_output;
  waits.attr.sample_type |= perfdata::sample_field::aux;
  if (wakings) {
    // The counts of lost samples carry these.
    waits.ids.insert(waits.ids.end(), events.back().ids.begin(), events.back().ids.end());
    events.pop_back();
  }
  for (perfdata::Event& event : events) event.attr.context_switch &= keeps_switches;
  return events;
}

std::optional<Error> WaitEvents::shortfall(kernel::Kernel& kernel) const {
  if (!samples_switches) {
    return Error{"short waits will have no stacks, no wait a waker, and time spent in the kernel is left out",
                 "kernel.perf_event_paranoid lets this user see when a thread waits, but not where",
                 "run as root, or have root run: sysctl kernel.perf_event_paranoid=1"};
  }
  if (wakings) return std::nullopt;
  const std::string what = "waits will have no wakers";
  const Result<WakingFormat> format = read_waking_format(kernel);
  if (!format) return Error{what, format.error().summary(), format.error().remedy};
  return Error{what, "this user may not read tracepoints", "run as root, or with CAP_PERFMON"};
}

uint64_t WaitEvents::now() const {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace sonde::capture
