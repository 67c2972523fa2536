// The checks that perf_event_open makes on every machine, in the order of kernel/events/core.c.
#include <algorithm>
#include <cerrno>
#include <ctime>

#include "support/fake_kernel.h"

namespace sonde::testing {
namespace {

using perfdata::Attr;
namespace field = perfdata::sample_field;
namespace event_type = perfdata::event_type;

int check_attr_is_known(KernelVersion version, const Attr& attr) {
  const auto lacks = [&](int major, int minor, uint64_t used) { return used && version < KernelVersion{major, minor}; };
  if (attr.size < perfdata::smallest_attr_size(attr)) return EFAULT;  // The kernel would miss a field, and not say so.
  if (lacks(6, 3, attr.config3) || lacks(6, 19, attr.config4)) return E2BIG;
  const bool has_unknown_bit =
      lacks(5, 1, attr.ksymbol || attr.bpf_event) || lacks(5, 7, attr.cgroup || attr.samples(field::cgroup)) ||
      lacks(5, 7, attr.branch_sample_type & perfdata::branch_kind::hw_index) ||
      lacks(5, 11, attr.samples(field::data_page_size | field::code_page_size)) ||
      lacks(5, 12, attr.build_id || attr.samples(field::weight_struct)) ||
      lacks(6, 0, attr.read_format & perfdata::read_field::lost) ||
      lacks(6, 8, attr.branch_sample_type & perfdata::branch_kind::counters) || lacks(6, 19, attr.defer_callchain);
  return has_unknown_bit || (attr.samples(field::branch_stack) && attr.branch_sample_type < 8) ? EINVAL : 0;
}

int check_settings(const FakeMachine& machine, const Attr& attr) {
  const bool is_restricted = !machine.is_privileged && machine.paranoid >= 2;
  if (is_restricted && attr.branch_sample_type & (perfdata::branch_kind::kernel | perfdata::branch_kind::hv))
    return EACCES;
  if (attr.sample_stack_user > 65528 || attr.sample_stack_user % 8 != 0) return EINVAL;
  if (attr.samples(field::weight) && attr.samples(field::weight_struct)) return EINVAL;
  if (!machine.is_privileged && machine.paranoid >= 3) return EACCES;
  const bool wants_kernel_frames = attr.samples(field::callchain) && !attr.exclude_callchain_kernel;
  if (is_restricted && (!attr.exclude_kernel || (wants_kernel_frames && machine.version >= KernelVersion{6, 12}))) {
    return EACCES;
  }
  if (!machine.is_privileged && attr.namespaces) return EACCES;
  if (attr.sample_period > (attr.freq ? machine.max_sample_rate : INT64_MAX)) return EINVAL;
  return is_restricted && attr.samples(field::phys_addr) ? EACCES : 0;
}

int check_place(const FakeMachine& machine, const FakeEvent& event) {
  const Attr& attr = event.attr;
  const kernel::EventTarget& place = event.place;
  if (machine.ended_threads.contains(place.tid)) return ESRCH;
  if (place.tid != kernel::any_thread && event.leader && event.leader->attr.inherit != attr.inherit) return EINVAL;
  if (place.cpu >= machine.cpu_count || (place.cpu == kernel::any_cpu && place.tid == kernel::any_thread))
    return EINVAL;
  const bool may_inherit_reads = machine.version >= KernelVersion{6, 12} && attr.samples(field::tid);
  return attr.inherit && attr.samples(field::read) && !may_inherit_reads ? EINVAL : 0;
}

int offer_to(const FakePmu& pmu, FakeEvent& event) {
  const Attr& attr = event.attr;
  if (pmu.is_core && event.place.cpu >= 0 && !pmu.cpus.empty() && !std::ranges::count(pmu.cpus, event.place.cpu)) {
    return ENOENT;
  }
  event.pmu = &pmu;
  event.config = attr.config;
  if (attr.type == event_type::hardware) {
    const auto encoding = pmu.generic_events.find(attr.config & UINT32_MAX);
    if (encoding == pmu.generic_events.end()) return ENOENT;
    event.config = encoding->second;
  }
  // The model's caches are the first level's and the last, and have no events for prefetches.
  if (attr.type == event_type::hw_cache && ((attr.config & 0xff) > 2 || (attr.config >> 8 & 0xff) == 2)) return ENOENT;

  std::vector<const FakeEvent*> group;
  if (event.leader) {
    group.push_back(event.leader);
    group.insert(group.end(), event.leader->members.begin(), event.leader->members.end());
  }
  if (const int error = pmu.check ? pmu.check(event, group) : 0) return error;
  const bool excludes = attr.exclude_user || attr.exclude_kernel || attr.exclude_hv || attr.exclude_idle ||
                        attr.exclude_host || attr.exclude_guest;
  return excludes && !pmu.can_exclude ? EINVAL : 0;
}

int find_pmu(const FakeMachine& machine, FakeEvent& event) {
  const Attr& attr = event.attr;
  const bool is_generic = attr.type == event_type::hardware || attr.type == event_type::hw_cache;
  const uint64_t named = is_generic ? attr.config >> 32 : attr.type;
  const bool takes_any_core = is_generic ? named == 0 : named == event_type::raw;
  const bool can_name_pmu = machine.architecture == "x86_64" || machine.version >= KernelVersion{6, 6};
  if (is_generic && named != 0 && !can_name_pmu) return ENOENT;
  for (const FakePmu& pmu : machine.pmus) {
    if (takes_any_core ? !pmu.is_core : pmu.type != named) continue;
    if (const int error = offer_to(pmu, event); error != ENOENT) return error;
  }
  return ENOENT;
}

int check_with_pmu(const FakeMachine& machine, const FakeEvent& event) {
  const Attr& attr = event.attr;
  const kernel::EventTarget& place = event.place;
  if (event.pmu->is_uncore && (place.tid != kernel::any_thread || place.cgroup_fd >= 0)) return EINVAL;
  if (!machine.is_privileged && machine.paranoid >= 1 && event.config & event.pmu->whole_core_config) return EACCES;
  const bool is_ibs = event.pmu->name.starts_with("ibs_");
  if (is_ibs && place.tid != kernel::any_thread && machine.version < KernelVersion{6, 2}) return EINVAL;
  if (attr.samples(field::callchain) && attr.sample_max_stack > 127) return EOVERFLOW;
  if (attr.sample_period != 0 && !event.pmu->can_sample) return EOPNOTSUPP;
  const bool is_safe_clock = attr.clockid == CLOCK_MONOTONIC || attr.clockid == CLOCK_MONOTONIC_RAW;
  if (attr.use_clockid && !is_safe_clock && attr.type != event_type::software) return EINVAL;
  if (!machine.is_privileged && machine.foreign_threads.contains(place.tid)) return EACCES;
  return !machine.is_privileged && machine.paranoid >= 1 && place.tid == kernel::any_thread ? EACCES : 0;
}

int check_against_leader(const FakeEvent& event) {
  const FakeEvent* leader = event.leader;
  if (!leader) return 0;
  if (leader->place.cpu != event.place.cpu || leader->place.tid != event.place.tid) return EINVAL;
  if (event.attr.pinned || event.attr.exclusive || leader->attr.clockid != event.attr.clockid) return EINVAL;
  const auto clashes = [&](const FakeEvent* other) {
    return event.pmu->is_hardware && other->pmu->is_hardware && other->pmu != event.pmu;
  };
  return clashes(leader) || std::ranges::any_of(leader->members, clashes) ? EINVAL : 0;
}

}  // namespace

int check_open(const FakeMachine& machine, FakeEvent& event) {
  if (const int error = check_attr_is_known(machine.version, event.attr)) return error;
  if (const int error = check_settings(machine, event.attr)) return error;
  if (const int error = check_place(machine, event)) return error;
  if (const int error = find_pmu(machine, event)) return error;
  if (const int error = check_with_pmu(machine, event)) return error;
  return check_against_leader(event);
}

}  // namespace sonde::testing
