#include "events/opening/fallbacks.h"

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "events/catalog.h"
#include "events/draft.h"
#include "events/opening/attr_features.h"
#include "events/syntax.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

using Step = std::optional<Concession>;

Concession noted(std::string text) { return {Concession::Weight::note, std::move(text)}; }
Concession in_detail(std::string text) { return {Concession::Weight::detail, std::move(text)}; }

bool is_denied(const Refusal& refusal) { return refusal.error == EACCES || refusal.error == EPERM; }

// A step that comes after the precision has been used up gets a fresh try at it.
void restore_precision(OpenedEvent& event) {
  if (event.wants_max_precision && event.attr.sample_period != 0) event.attr.precise_ip = 3;
}

void add_modifier(std::string& name, char letter) {
  const size_t mark = name.find_last_of(":/");
  const bool has_place =
      mark != std::string::npos && name.find_first_not_of(modifier_letters, mark + 1) == std::string::npos;
  name += has_place ? std::string(1, letter) : std::string{':', letter};
}

Step raise_file_limit(const Refusal& refusal) {
  if (refusal.error != EMFILE || !refusal.kernel.raise_file_limit()) return {};
  return in_detail(fmt::format("raised the limit on open files to {}", refusal.kernel.file_limit()));
}

Step leave_out_kernel(const Refusal& refusal) {
  OpenedEvent& event = refusal.event;
  if (!is_denied(refusal) || event.attr.exclude_kernel || event.demands.privilege_levels) return {};
  const int64_t paranoid = kernel::paranoia_level(refusal.kernel);
  if (paranoid < 2 || refusal.place.tid == kernel::any_thread) return {};
  event.attr.exclude_kernel = event.attr.exclude_hv = 1;
  add_modifier(event.name, 'u');
  add_modifier(event.written_name, 'u');
  return noted(
      fmt::format("measuring user code only, as kernel.perf_event_paranoid is {}; the kernel's share needs "
                  "CAP_PERFMON or a setting of 1",
                  paranoid));
}

// A tracepoint in the kernel can give kernel frames even to an event that excludes the kernel.
Step leave_out_kernel_frames(const Refusal& refusal) {
  perfdata::Attr& attr = refusal.event.attr;
  if (!is_denied(refusal) || !attr.exclude_kernel || attr.exclude_callchain_kernel) return {};
  if (!attr.samples(perfdata::sample_field::callchain)) return {};
  attr.exclude_callchain_kernel = 1;
  return in_detail("call chains leave out the kernel's frames");
}

Step leave_out_physical_addresses(const Refusal& refusal) {
  perfdata::Attr& attr = refusal.event.attr;
  if (!is_denied(refusal) || !attr.samples(perfdata::sample_field::phys_addr) ||
      refusal.event.demands.physical_addresses)
    return {};
  attr.sample_type &= ~perfdata::sample_field::phys_addr;
  return noted("recording no physical addresses, and so no memory nodes; they need CAP_PERFMON");
}

Step lower_frequency(const Refusal& refusal) {
  perfdata::Attr& attr = refusal.event.attr;
  if (refusal.error != EINVAL || !attr.freq || refusal.event.demands.frequency) return {};
  const int64_t limit = kernel::read_sysctl(refusal.kernel, "perf_event_max_sample_rate").value_or(0);
  if (limit <= 0 || attr.sample_period <= static_cast<uint64_t>(limit)) return {};
  return noted(fmt::format("sampling at {} Hz instead of {}, as kernel.perf_event_max_sample_rate allows no more",
                           limit, std::exchange(attr.sample_period, limit)));
}

Step drop_new_feature(const Refusal& refusal) {
  if (refusal.error != EINVAL && refusal.error != E2BIG) return {};
  const AttrFeature* feature = find_missing_feature(refusal.kernel, refusal.event.attr);
  if (!feature || !feature->remove) return {};
  for (OpenedEvent& event : refusal.group) {
    if (feature->is_used(event.attr)) feature->remove(event.attr);
  }
  const std::string lack = fmt::format("this kernel lacks {} (Linux {})", feature->name, feature->since);
  return feature->loss.empty() ? in_detail(lack) : noted(fmt::format("{}, as {}", feature->loss, lack));
}

// AMD's IBS cannot tell privilege levels apart, but a newer kernel does that for it if asked.
Step filter_in_software(const Refusal& refusal) {
  perfdata::Attr& attr = refusal.event.attr;
  if (refusal.error != EINVAL || !(attr.exclude_kernel || attr.exclude_user)) return {};
  const Pmu* pmu = refusal.pmus.find(refusal.event.pmu);
  const auto filter = pmu ? pmu->format("swfilt") : std::nullopt;
  if (!filter || filter->get(attr) != 0) return {};
  filter->set(attr, 1);
  return in_detail(fmt::format("the kernel filters the samples of {} by privilege level", refusal.event.name));
}

// The errno does not tell whether precision was the trouble. For a level that it cannot give, Intel says EOPNOTSUPP,
// or EINVAL if no counter fits, and AMD says ENOENT if IBS lacks the event. So the next level is tried regardless.
Step lower_precision(const Refusal& refusal) {
  OpenedEvent& event = refusal.event;
  if (!event.wants_max_precision || event.attr.precise_ip == 0 || !means_unsupported(refusal.error)) return {};
  const int refused = event.attr.precise_ip--;
  return in_detail(fmt::format("{} cannot have precision {}", event.name, refused));
}

// Some PMUs, such as Apple's, cannot count in guests and want to be told not to.
Step leave_out_guests(const Refusal& refusal) {
  OpenedEvent& event = refusal.event;
  if (refusal.error != EOPNOTSUPP || !event.is_core || event.attr.exclude_guest || event.demands.guest_or_host)
    return {};
  event.attr.exclude_guest = 1;
  restore_precision(event);
  return in_detail(fmt::format("{} does not count in virtual machines", event.name));
}

Step break_up_weak_group(const Refusal& refusal) {
  const bool fits_no_group = refusal.error == EINVAL || refusal.error == E2BIG || refusal.error == ENOSPC;
  if (!fits_no_group || !refusal.event.is_member || !break_up_if_weak(refusal.group)) return {};
  return noted(
      fmt::format("the group of {} does not fit the counters, so its events take turns", refusal.group.front().name));
}

std::string why_timer(const Refusal& refusal) {
  if (refusal.pmus.cores().empty()) return why_no_counters(refusal.kernel);
  return is_refused_for_clock(refusal) ? "their interrupt cannot read the clock of -k; it can read monotonic"
                                       : "this machine's counters cannot be sampled";
}

Step use_timer(const Refusal& refusal) {
  OpenedEvent& event = refusal.event;
  if (!event.is_default || !event.is_core || !event.attr.samples(perfdata::sample_field::ip) ||
      !means_unsupported(refusal.error))
    return {};
  if (event.attr.samples(perfdata::sample_field::branch_stack)) return {};
  const std::string why = why_timer(refusal);
  const bool per_cpu = refusal.place.tid == kernel::any_thread;
  const std::string_view timer = per_cpu ? "cpu-clock" : "task-clock";
  event.attr.type = perfdata::event_type::software;
  event.attr.config = per_cpu ? perfdata::software_event::cpu_clock : perfdata::software_event::task_clock;
  event.attr.exclude_guest = 0;
  event.name = event.written_name =
      fmt::format("{}{}", timer, event.attr.exclude_kernel ? ":u" : (event.attr.exclude_user ? ":k" : ""));
  event.pmu = "software";
  event.cpus.reset();
  event.is_core = event.wants_max_precision = false;
  return noted(fmt::format("sampling on the timer {} instead of cycles: {}", timer, why));
}

// Steps that are sure of the cause come before those that guess. Each removes its own reason to apply, so trying ends.
constexpr Step (*fallback_table[])(const Refusal&) = {
    raise_file_limit,
    leave_out_kernel,
    leave_out_kernel_frames,
    leave_out_physical_addresses,
    lower_frequency,
    drop_new_feature,
    filter_in_software,
    lower_precision,
    leave_out_guests,
    break_up_weak_group,
    use_timer,
};

}  // namespace

bool break_up_if_weak(std::span<OpenedEvent> group) {
  if (std::ranges::none_of(group, &OpenedEvent::weak_group)) return false;
  const OpenedEvent& leader = group.front();
  const auto stays = [&](const OpenedEvent& event) { return cannot_leave_leader(event, leader); };
  const std::span members = group.subspan(1);
  const auto leaving = std::stable_partition(members.begin(), members.end(), stays);
  if (leaving == members.end()) return false;

  const auto stand_alone = [&](OpenedEvent& event) {
    event.is_member = false;
    event.group_name.clear();
    event.attr.disabled = leader.attr.disabled;
    event.attr.enable_on_exec = leader.attr.enable_on_exec;
    event.attr.read_format &= ~perfdata::read_field::group;
    if (event.attr.sample_period == 0) {
      event.attr.sample_period = leader.attr.sample_period;
      event.attr.freq = leader.attr.freq;
    }
  };
  std::for_each(leaving, members.end(), stand_alone);
  if (leaving == members.begin()) stand_alone(group.front());
  std::ranges::for_each(group, restore_precision);
  return true;
}

bool means_unsupported(int error) {
  return error == ENOENT || error == EOPNOTSUPP || error == EINVAL || error == ENXIO || error == ENODEV;
}

std::optional<Concession> apply_fallback(const Refusal& refusal) {
  for (const auto step : fallback_table) {
    if (Step concession = step(refusal)) return concession;
  }
  return std::nullopt;
}

}  // namespace sonde::events
