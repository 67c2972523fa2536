#include "events/opening/open.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "events/opening/fallbacks.h"
#include "events/opening/open_event.h"
#include "events/opening/watchdog.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

using EventSpan = std::span<OpenedEvent>;

// A group is opened everywhere before the next, so a fallback has only its own group to open again.
class PlanOpener {
 public:
  PlanOpener(kernel::Kernel& kernel, const Targets& targets, Notes& notes, Unsupported unsupported)
      : kernel_(kernel), pmus_(kernel), targets_(targets), notes_(notes), unsupported_(unsupported) {}

  Result<OpenedEvents> open(Plan plan) {
    OpenedEvents opened;
    std::vector<OpenedEvent>& events = opened.events;
    for (PlannedEvent& planned : plan) events.push_back({std::move(planned)});
    for (size_t first = 0; first < events.size();) {
      size_t end = first + 1;
      while (end < events.size() && events[end].is_member) ++end;
      if (!SONDE_TRY(open_group(EventSpan(events).subspan(first, end - first)))) continue;
      if (events[first].is_default && events[first].attr.sample_period && !events[first].is_core) {
        keep_only_timer(events, first);
        end = 1;
      }
      first = end;
    }
    if (!targets_.threads.empty() && ended_.size() == targets_.threads.size()) {
      return fail("there is nothing left to measure", "the target ended while its events were being opened");
    }
    return opened;
  }

 private:
  // The timer covers every CPU, where a hybrid machine had a default event for each core type.
  static void keep_only_timer(std::vector<OpenedEvent>& events, size_t timer) {
    std::swap(events.front(), events[timer]);
    std::erase_if(events, [](const OpenedEvent& event) { return event.is_default && event.is_core; });
  }

  // False if the group has been changed, and must be opened again.
  Result<bool> open_group(EventSpan group) {
    if (group.front().failure && group.size() > 1) {
      promote_next_member(group);
      return false;
    }
    if (group.front().tool != Tool::none || group.front().failure) return true;
    if (!SONDE_TRY(open_everywhere(group)) || !fits_beside_watchdog(group)) {
      for (OpenedEvent& event : group) event.counters.clear();
      return false;
    }
    for (const Concession& concession : std::exchange(concessions_, {})) {
      if (!said_.insert(concession.text).second) continue;
      concession.weight == Concession::Weight::note ? notes_.note(concession.text) : notes_.detail(concession.text);
    }
    return true;
  }

  Result<bool> open_everywhere(EventSpan group) {
    // A child that is born while its parent's group is being opened has only a part of the group, for all its life. It
    // loses that when the group is closed, and is then left out like any child that was born earlier.
    constexpr int max_tries = 8;
    for (const kernel::EventTarget& place : SONDE_TRY(places_of(group))) {
      for (int tries = 1; !ended_.contains(place.tid); ++tries) {
        if (!SONDE_TRY(open_at(group, place))) return false;
        if (ended_.contains(place.tid) || !add_group_reader(group, place)) break;
        if (tries == max_tries || children_have_whole_group(group)) break;
        for (OpenedEvent& event : group) {
          if (!event.failure) event.counters.pop_back();
        }
      }
    }
    return true;
  }

  static bool only_counts(EventSpan group) {
    return std::ranges::all_of(group, [](const OpenedEvent& event) { return event.attr.sample_period == 0; });
  }

  // False if the group needs none, or has to do without.
  bool add_group_reader(EventSpan group, kernel::EventTarget place) {
    namespace read_field = perfdata::read_field;
    if (group.size() < 2 || !group.front().attr.inherit || !only_counts(group)) return false;
    perfdata::Attr attr{.type = perfdata::event_type::software, .config = perfdata::software_event::dummy};
    attr.read_format = read_field::time_enabled | read_field::time_running | read_field::id | read_field::group;
    attr.inherit = attr.exclude_kernel = attr.exclude_hv = 1;
    attr.size = perfdata::smallest_attr_size(attr);
    Counter& leader = group.front().counters.back();
    place.leader_fd = leader.fd.get();
    auto fd = kernel_.open_event(attr, place);
    if (!fd) return false;
    leader.group_reader = *std::move(fd);
    return true;
  }

  bool children_have_whole_group(EventSpan group) {
    if (targets_.starts_at_exec) return true;  // It is held, and has none yet.
    std::vector<uint64_t> words(3 + 2 * (group.size() + 1));
    const auto read = kernel_.read_counter(group.front().counters.back().group_reader.get(), words);
    return read || read.error() != ECHILD;
  }

  // False if the group has been broken up for that.
  bool fits_beside_watchdog(EventSpan group) {
    if (!is_crowded_out_by_watchdog(kernel_, pmus_, group)) return true;
    const std::string lack =
        fmt::format("the group of {} does not fit the counters beside the NMI watchdog", group.front().name);
    if (break_up_if_weak(group)) {
      concessions_.push_back({Concession::Weight::note, lack + ", so its events take turns"});
      return false;
    }
    notes_.warn({lack, "it will not be counted",
                 "add ':W' to let it be broken up, or have root run: sysctl kernel.nmi_watchdog=0"});
    return true;
  }

  Result<bool> open_at(EventSpan group, kernel::EventTarget place) {
    for (OpenedEvent& event : group) {
      if (event.failure) continue;
      event.attr.size = perfdata::smallest_attr_size(event.attr);
      auto fd = open_event(kernel_, pmus_, event.attr, place);
      if (!fd && fd.error() == ESRCH) {
        forget_thread(group, place.tid);
        return true;
      }
      if (!fd) return recover({kernel_, pmus_, group, event, place, fd.error()}).map([] { return false; });
      if (place.leader_fd < 0) place.leader_fd = fd->get();
      SONDE_TRY(add_counter(event, *std::move(fd), place));
    }
    return true;
  }

  void forget_thread(EventSpan group, int tid) {
    ended_.insert(tid);
    for (OpenedEvent& event : group) {
      while (!event.counters.empty() && event.counters.back().tid == tid) event.counters.pop_back();
    }
  }

  Result<> recover(const Refusal& refusal) {
    // Finding the cause reads files, so it needs a descriptor.
    if (refusal.error == EMFILE) {
      for (OpenedEvent& event : refusal.group) event.counters.clear();
    }
    if (auto concession = apply_fallback(refusal)) {
      concessions_.push_back(*std::move(concession));
      return {};
    }
    Error error = explain_refusal(refusal);
    if (unsupported_ == Unsupported::fail || !means_unsupported(refusal.error)) return Failure(std::move(error));
    refusal.event.failure = std::move(error);
    return {};
  }

  static void promote_next_member(EventSpan group) {
    OpenedEvent& next = group[1];
    next.is_member = false;
    next.group_name = std::exchange(group.front().group_name, {});
    next.attr.disabled = group.front().attr.disabled;
    next.attr.enable_on_exec = group.front().attr.enable_on_exec;
  }

  Result<> add_counter(OpenedEvent& event, UniqueFd fd, const kernel::EventTarget& place) {
    const auto id = kernel_.event_id(fd.get());
    if (!id) return fail_errno(fmt::format("cannot identify the event {}", event.name), id.error());
    if (!event.filter.empty() && !kernel_.set_filter(fd.get(), event.filter)) {
      return fail(
          fmt::format("cannot filter {}", event.name), fmt::format("the kernel does not accept '{}'", event.filter),
          "compare fields with values, as in 'pid > 1 && comm ~ \"a*\"'; 'sonde list -v EVENT' shows the fields");
    }
    event.counters.push_back({std::move(fd), *id, place.cpu, place.tid});
    return {};
  }

  // A core PMU keeps a thread's events to its own CPUs. Any other limit takes a counter on each CPU.
  bool counts_on_chosen_cpus(EventSpan group) {
    const auto core = std::ranges::find_if(group, &OpenedEvent::is_core);
    const Pmu* pmu = core == group.end() ? nullptr : pmus_.find(core->pmu);
    const auto is_limited = [&](const OpenedEvent& event) { return event.cpus && (!pmu || event.cpus != pmu->cpus()); };
    return only_counts(group) && std::ranges::any_of(group, is_limited);
  }

  std::vector<int> cpus_of(EventSpan group, bool per_cpu) {
    if (!per_cpu && targets_.cpus.empty() && !counts_on_chosen_cpus(group)) return {kernel::any_cpu};
    // A process that is sampled on one CPU may have mapped its code while it ran on another.
    const bool needs_all = targets_.cpus.empty() || (group.front().is_tracking && per_cpu);
    std::vector<int> cpus = needs_all ? kernel::online_cpus(kernel_) : targets_.cpus;
    for (const OpenedEvent& event : group) {
      if (!event.cpus) continue;
      std::erase_if(cpus, [&](int cpu) { return !std::ranges::binary_search(*event.cpus, cpu); });
      // An uncore PMU is read through one CPU of its package, whichever CPUs were asked for.
      if (cpus.empty() && event.is_uncore) cpus = *event.cpus;
    }
    return cpus;
  }

  Result<std::vector<kernel::EventTarget>> places_of(EventSpan group) {
    const bool per_cpu =
        targets_.threads.empty() || group.front().follows_cpus || std::ranges::any_of(group, &OpenedEvent::is_uncore);
    const std::vector<int> cpus = cpus_of(group, per_cpu);
    std::vector<kernel::EventTarget> places;
    // One event may stand for several cgroups, with commas between their names.
    std::string_view cgroups = group.front().cgroup;
    do {
      const int cgroup_fd = SONDE_TRY(cgroup_descriptor(std::string(take_until(cgroups, ','))));
      for (const int tid : per_cpu ? std::vector{kernel::any_thread} : targets_.threads) {
        for (const int cpu : cpus) places.push_back({tid, cpu, cgroup_fd});
      }
    } while (!cgroups.empty());
    return places;
  }

  Result<int> cgroup_descriptor(const std::string& name) {
    if (name.empty()) return -1;
    UniqueFd& fd = cgroups_[name];
    if (fd) return fd.get();
    const std::string root = SONDE_TRY(kernel::find_cgroup_root(kernel_));
    auto folder = kernel_.open_folder(fmt::format("{}/{}", root, name));
    if (!folder && folder.error() == EMFILE && kernel_.raise_file_limit()) return cgroup_descriptor(name);
    if (!folder) {
      return fail_errno(fmt::format("cannot use the cgroup '{}'", name), folder.error(),
                        fmt::format("name a directory below {}, without that part", root));
    }
    fd = *std::move(folder);
    return fd.get();
  }

  kernel::Kernel& kernel_;
  PmuSet pmus_;
  const Targets& targets_;
  Notes& notes_;
  Unsupported unsupported_;
  std::set<int> ended_;
  std::map<std::string, UniqueFd> cgroups_;
  std::vector<Concession> concessions_;
  std::set<std::string> said_;
};

template <typename Choose>
Result<> switch_leaders(kernel::Kernel& kernel, const std::vector<OpenedEvent>& events, bool enabled, Choose chosen) {
  for (const OpenedEvent& event : events) {
    if (event.is_member || !chosen(event)) continue;
    for (const Counter& counter : event.counters) {
      const auto done = kernel.set_enabled(counter.fd.get(), enabled);
      if (!done) return fail_errno(fmt::format("cannot {} {}", enabled ? "start" : "stop", event.name), done.error());
    }
  }
  return {};
}

// Without a kernel to ask, the PMU's files are all that is known.
void apply_known_limits(PmuSet& pmus, PlannedEvent& event) {
  const Pmu* pmu = event.wants_max_precision ? pmus.find(event.pmu) : nullptr;
  const auto most = parse_unsigned(pmu ? pmu->capability("max_precise").value_or("") : "");
  // AMD's core PMU says 0, yet passes precise events on to IBS.
  if (most)
    event.attr.precise_ip = std::min<uint64_t>(event.attr.precise_ip, *most == 0 && pmus.find("ibs_op") ? 2 : *most);
  event.attr.size = perfdata::smallest_attr_size(event.attr);
}

}  // namespace

std::vector<perfdata::Event> OpenedEvents::described() const {
  std::vector<perfdata::Event> all;
  for (const OpenedEvent& event : events) {
    perfdata::Event& described = all.emplace_back(perfdata::Event{event.attr, event.name});
    for (const Counter& counter : event.counters) described.ids.push_back(counter.id);
  }
  return all;
}

std::vector<perfdata::EventGroup> OpenedEvents::groups() const {
  std::vector<perfdata::EventGroup> all;
  for (uint32_t index = 1; index < events.size(); ++index) {
    if (!events[index].is_member) continue;
    if (!events[index - 1].is_member) all.push_back({events[index - 1].group_name, index - 1, 1});
    ++all.back().size;
  }
  return all;
}

Result<> OpenedEvents::set_enabled(kernel::Kernel& kernel, bool enabled) const {
  if (enabled) SONDE_TRY(start_tracking(kernel));
  return switch_leaders(kernel, events, enabled, [](const OpenedEvent& event) { return !event.is_tracking; });
}

Result<> OpenedEvents::start_tracking(kernel::Kernel& kernel) const {
  return switch_leaders(kernel, events, true, [](const OpenedEvent& event) { return event.is_tracking; });
}

Result<> OpenedEvents::start(kernel::Kernel& kernel) const {
  return switch_leaders(kernel, events, true, [](const OpenedEvent& event) { return !event.attr.enable_on_exec; });
}

Result<OpenedEvents> open_plan(kernel::Kernel& kernel, Plan plan, const Targets& targets, Notes& notes,
                               Unsupported unsupported) {
  if (kernel.is_replay()) {
    return fail("cannot open events", "SYSFS_PATH is set, so they were planned for another machine",
                "unset it, or see the plan with 'sonde record --dry-run -v'");
  }
  return PlanOpener(kernel, targets, notes, unsupported).open(std::move(plan));
}

Result<OpenedEvents> rehearse_plan(kernel::Kernel& kernel, Plan plan, const Targets& targets, Notes& notes) {
  if (!kernel.is_replay()) return open_plan(kernel, std::move(plan), targets, notes);
  notes.note("planning for the machine in SYSFS_PATH; its kernel may still refuse an event or lower a precision");
  PmuSet pmus(kernel);
  OpenedEvents planned;
  for (PlannedEvent& event : plan) planned.events.push_back({std::move(event)});
  for (OpenedEvent& event : planned.events) {
    const kernel::EventTarget place{.tid = targets.threads.empty() ? kernel::any_thread : kernel::this_thread};
    const Refusal refusal{kernel, pmus, {&event, 1}, event, place, ENOENT};
    while (event.is_core && pmus.cores().empty()) {
      const auto concession = apply_fallback(refusal);
      if (!concession) return Failure(explain_refusal(refusal));
      if (concession->weight == Concession::Weight::note) notes.note(concession->text);
    }
    apply_known_limits(pmus, event);
  }
  return planned;
}

}  // namespace sonde::events
