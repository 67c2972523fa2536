#include "capture/waits/wait_events.h"

#include <ctime>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/added_event.h"
#include "capture/rings/ring_budget.h"
#include "kernel/machine.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {
namespace {

// A thread may switch a hundred times as often as it is sampled, and each copy takes its full size in the ring.
constexpr uint32_t waiter_stack_copy = 32 << 10;
constexpr uint32_t waker_stack_copy = 16 << 10;

constexpr std::string_view waker_stacks_name = "waker-stacks";
constexpr std::string_view waking_name = "sched:sched_waking";
constexpr std::string_view timer_name = "timer:hrtimer_start";
constexpr std::string_view outer_id_name = "sched:sched_switch";

struct WaitTracepoint {
  uint64_t id = 0;
  std::vector<size_t> offsets;
};

Result<WaitTracepoint> read_wait_tracepoint(kernel::Kernel& kernel, std::string_view name,
                                            std::initializer_list<std::string_view> fields) {
  std::string folder = fmt::format("{}/events/{}/", SONDE_TRY(kernel::find_tracefs(kernel)), name);
  folder[folder.rfind(':')] = '/';
  const auto id = kernel::read_number(kernel, folder + "id");
  const std::string format = kernel.read_file(folder + "format").value_or("");
  WaitTracepoint found{static_cast<uint64_t>(id.value_or(0))};
  for (const std::string_view field : fields) {
    const std::string start = fmt::format(" {};\toffset:", field);
    const size_t at = format.find(start);
    std::string_view rest = at == format.npos ? std::string_view() : std::string_view(format).substr(at + start.size());
    if (const auto offset = parse_unsigned(take_until(rest, ';'))) found.offsets.push_back(*offset);
  }
  if (!id || found.offsets.size() < fields.size())
    return fail(fmt::format("cannot use {}", name), "tracefs does not describe it", "run as root");
  return found;
}

Result<WaitTracepoint> read_waking_format(kernel::Kernel& kernel) {
  return read_wait_tracepoint(kernel, waking_name, {"pid"});
}

Result<WaitTracepoint> read_timer_format(kernel::Kernel& kernel) {
  return read_wait_tracepoint(kernel, timer_name, {"hrtimer", "softexpires"});
}

// Passes the timers that call one of these functions. Empty if none has a known address.
std::string timer_filter(std::string_view kallsyms, std::initializer_list<std::string_view> functions) {
  std::vector<std::string> tests;
  for (const std::string_view function : functions) {
    const size_t name = kallsyms.find(fmt::format(" {}\n", function));
    if (name == kallsyms.npos) continue;
    std::string_view line = kallsyms.substr(kallsyms.rfind('\n', name) + 1);
    if (const uint64_t address = parse_hex(take_until(line, ' ')).value_or(0))
      tests.push_back(fmt::format("function == {:#x}", address));
  }
  return fmt::to_string(fmt::join(tests, " || "));
}

FutexCode find_futex_code(std::string_view kallsyms) {
  FutexCode code;
  for (const std::string_view function : {"do_futex", "futex_wait", "futex_lock_pi"}) {
    const size_t name = kallsyms.find(fmt::format(" {}\n", function));
    if (name == kallsyms.npos) continue;
    std::string_view lines = kallsyms.substr(kallsyms.rfind('\n', name) + 1);
    const uint64_t start = parse_hex(take_until(lines, ' ')).value_or(0);
    take_until(lines, '\n');
    code.ranges.emplace_back(start, parse_hex(take_until(lines, ' ')).value_or(0));
  }
  return code;
}

bool is_in_pid_namespace(kernel::Kernel& kernel) {
  constexpr std::string_view outermost = "pid:[4026531836]";
  return kernel.read_link("/proc/self/ns/pid").value_or(std::string(outermost)) != outermost;
}

uint64_t read_clock(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

bool is_allowed_at_paranoia(kernel::Kernel& kernel, int level) {
  return kernel.credentials().may_monitor || kernel::paranoia_level(kernel) <= level;
}

}  // namespace

unsigned first_argument_register(kernel::Kernel& kernel) {
  constexpr unsigned rdi = 5, x0 = 0;
  return kernel.architecture() == "x86_64" ? rdi : x0;
}

bool FutexCode::is_in(std::span<const uint64_t> chain) const {
  return std::ranges::any_of(ranges, [chain](const auto& range) {
    return std::ranges::any_of(chain,
                               [&](uint64_t address) { return address > range.first && address <= range.second; });
  });
}

FutexCode add_wait_events(kernel::Kernel& kernel, WaitStacks stacks, events::Plan& plan) {
  namespace field = perfdata::sample_field;
  for (events::PlannedEvent& event : plan) event.attr.context_switch |= event.attr.task;
  const auto add = [&](std::string_view name, uint32_t type, uint64_t config, uint32_t copy) -> perfdata::Attr& {
    return add_event(kernel, {name, type, config, copy != 0, stacks == WaitStacks::by_frame_pointers ? 0 : copy}, plan);
  };
  // A switch happens in the kernel, so without privilege this event never fires. It still lends the waits its ids.
  perfdata::Attr& switches =
      add(perfdata::wait_event_name, perfdata::event_type::software, perfdata::software_event::context_switches,
          stacks >= WaitStacks::copied_by_bpf ? copy_beside_bpf : waiter_stack_copy);
  switches.exclude_kernel = switches.exclude_hv = !is_allowed_at_paranoia(kernel, 1);
  switches.sample_type |= field::regs_user | field::addr;
  switches.sample_regs_user |= uint64_t{1} << first_argument_register(kernel);
  if (!is_allowed_at_paranoia(kernel, -1)) return {};
  const bool gets_waker_stacks = stacks == WaitStacks::chosen_by_bpf;
  if (gets_waker_stacks)
    add(waker_stacks_name, perfdata::event_type::software, perfdata::software_event::dummy, waker_stack_copy)
        .sample_type |= field::addr;
  const std::string kallsyms = kernel.read_file("/proc/kallsyms").value_or("");

  const auto add_tracepoint = [&](std::string_view name, const Result<WaitTracepoint>& format, uint32_t copy) {
    if (format) add(name, perfdata::event_type::tracepoint, format->id, copy).sample_type |= field::raw;
    return format.has_value();
  };
  if (!add_tracepoint(waking_name, read_waking_format(kernel), gets_waker_stacks ? 0 : waker_stack_copy))
    return find_futex_code(kallsyms);
  if (is_in_pid_namespace(kernel)) add_tracepoint(outer_id_name, read_wait_tracepoint(kernel, outer_id_name, {}), 0);
  // The tick and the sampling set timers too.
  const std::array filters{timer_filter(kallsyms, {"hrtimer_wakeup"}),
                           timer_filter(kallsyms, {"timerfd_tmrproc", "it_real_fn", "posix_timer_fn"})};
  const Result<WaitTracepoint> timers = read_timer_format(kernel);
  for (const std::string& filter : filters) {
    if (std::ranges::count(filters, "") == 0 && add_tracepoint(timer_name, timers, 0)) plan.back().filter = filter;
  }
  return find_futex_code(kallsyms);
}

WaitEvents WaitEvents::find(kernel::Kernel& kernel, const perfdata::EventTable& opened) {
  WaitEvents found{.argument_register = first_argument_register(kernel)};
  found.switches = opened.size() - 1;
  for (; !opened[found.switches].name.starts_with(perfdata::wait_event_name); --found.switches) {
    const std::string& name = opened[found.switches].name;
    (name.starts_with(waking_name)         ? found.wakings
     : name.starts_with(waker_stacks_name) ? found.waker_stacks
     : name.starts_with(outer_id_name)     ? found.outer_ids
     : found.process_timers                ? found.timeouts
                                           : found.process_timers) = found.switches;
  }
  if (const auto format = read_waking_format(kernel); format && found.wakings)
    found.woken_tid_offset = format->offsets[0];
  if (const auto format = read_timer_format(kernel); format && found.timeouts) {
    found.timer_offset = format->offsets[0];
    found.deadline_offset = format->offsets[1];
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
  waits.attr.sample_type &= ~uint64_t{perfdata::sample_field::regs_user};
  waits.attr.sample_regs_user = 0;
  // The counts of lost samples carry the ids of the others.
  for (; events.size() > switches + 1; events.pop_back())
    waits.ids.insert(waits.ids.end(), events.back().ids.begin(), events.back().ids.end());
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
  const Result<WaitTracepoint> format = read_waking_format(kernel);
  if (!format) return Error{what, format.error().summary(), format.error().remedy};
  return Error{what, "this user may not read tracepoints", "run as root, or with CAP_PERFMON"};
}

uint64_t WaitEvents::now() const { return read_clock(clock); }

// The time of day is decades ahead of the time since the boot.
uint64_t WaitEvents::on_own_clock(uint64_t deadline) const {
  const clockid_t its_clock = deadline > read_clock(CLOCK_REALTIME) / 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  return its_clock == clock ? deadline : deadline - read_clock(its_clock) + now();
}

FollowedThreads followed_threads(const Target& target) {
  FollowedThreads followed{.only_if_sampled = !target.cgroups.empty()};
  if (target.kind != Target::Kind::tasks) return followed;
  followed.at_start.emplace(target.tasks.size());
  std::ranges::transform(target.tasks, followed.at_start->begin(), &Task::tid);
  std::ranges::sort(*followed.at_start);
  return followed;
}

}  // namespace sonde::capture
