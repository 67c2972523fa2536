#include "features/stat/planning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "capture/files/machine_features.h"
#include "capture/targets/processes.h"
#include "events/each_cgroup.h"
#include "events/generic_events.h"

namespace sonde::features {
namespace {

// The events of no -d, of -d, of -dd and of -ddd. Those whose ratio is shown take their turns together.
constexpr std::string_view events_by_detail[] = {
    "context-switches,cpu-migrations,page-faults,{}-clock,{{cpu-cycles,instructions}}:W,{{branches,branch-misses}}:W,"
    "stalled-cycles-frontend,stalled-cycles-backend",
    "{{L1-dcache-loads,L1-dcache-load-misses}}:W,{{LLC-loads,LLC-load-misses}}:W",
    "{{L1-icache-loads,L1-icache-load-misses}}:W,{{dTLB-loads,dTLB-load-misses}}:W,{{iTLB-loads,iTLB-load-misses}}:W",
    "{{L1-dcache-prefetches,L1-dcache-prefetch-misses}}:W",
};

// Adds them after the user's own, and returns how many written events came before them.
Result<size_t> add_default_events(const StatOptions& options, bool counts_cpus, events::Selection& selection) {
  const size_t chosen = SONDE_TRY(events::count_written_events(selection));
  const size_t first = selection.requests.empty() && !options.no_counters ? 0 : 1;
  for (size_t level = first; level <= std::min<size_t>(options.detail, std::size(events_by_detail) - 1); ++level) {
    selection.requests.push_back({fmt::format(fmt::runtime(events_by_detail[level]), counts_cpus ? "cpu" : "task")});
  }
  return chosen;
}

Result<std::vector<events::RequestedMetric>> add_metrics(events::Catalog& catalog, const StatOptions& options,
                                                         const events::Targets& targets, events::Selection& selection,
                                                         Notes& notes) {
  std::vector<std::string> names = options.metrics;
  for (int level = 1; options.topdown && level <= options.topdown_level; ++level) {
    names.push_back(fmt::format("TopdownL{}", level));
  }
  if (names.empty()) return {};
  const bool splits_cores =
      options.view.counts.aggregation == Aggregation::cpu || !targets.cgroups.empty() || !options.each_cgroup.empty();
  return events::request_metrics(catalog, events::available_metrics(catalog), names,
                                 {targets, splits_cores, !options.ungrouped_metrics, !options.separate_metric_events},
                                 selection, notes);
}

Result<> keep_chosen_pmus(const std::string& part, events::Plan& plan) {
  const auto is_other = [&](const events::PlannedEvent& event) {
    return event.is_uncore && event.pmu.find(part) == std::string::npos;
  };
  for (const events::PlannedEvent& event : plan) {
    const auto stands_in = [&](const events::PlannedEvent& other) {
      return other.position == event.position && !is_other(other);
    };
    if (is_other(event) && std::ranges::none_of(plan, stands_in))
      return fail(fmt::format("cannot count {}", event.written_name),
                  fmt::format("none of its PMUs has '{}' in its name", part), "change --pmu-filter");
  }
  std::erase_if(plan, is_other);
  return {};
}

Result<CpuGroups> find_cpu_groups(kernel::Kernel& kernel, const CountOptions& options) {
  if (options.aggregation == Aggregation::cluster) return read_cpu_clusters(kernel);
  if (options.aggregation != Aggregation::cache) return {};
  return group_cpus_by_cache(capture::describe_machine(kernel), options.cache_level);
}

}  // namespace

Result<StatPlan> plan_stat(kernel::Kernel& kernel, const StatOptions& options, const events::Targets& targets,
                           Notes& notes) {
  events::Selection selection = options.selection;
  events::Catalog catalog = SONDE_TRY(events::Catalog::open(kernel, selection));
  StatPlan plan{.metrics = SONDE_TRY(add_metrics(catalog, options, targets, selection, notes))};
  // A metric such as the time alone needs no event, but has to be shown beside one.
  if (!plan.metrics.empty() && selection.requests.empty()) selection.requests.push_back({"duration_time"});
  const size_t chosen = SONDE_TRY(add_default_events(options, targets.threads.empty(), selection));
  // In CSV and JSON, perf adds no metric to the events of -e.
  const CountStyle& style = options.view.style;
  plan.shows_common_metrics = plan.metrics.empty() && (chosen == 0 || !style.is_for_programs() || style.metrics_only);

  plan.events = SONDE_TRY(events::plan_counting(catalog, selection, targets));
  for (events::PlannedEvent& event : plan.events) event.is_default = event.position >= chosen;
  SONDE_TRY(keep_chosen_pmus(options.pmu_filter, plan.events));
  plan.cpu_groups = SONDE_TRY(find_cpu_groups(kernel, options.view.counts));
  if (!options.each_cgroup.empty())
    plan.events = SONDE_TRY(events::repeat_in_cgroups(kernel, plan.events, options.each_cgroup));
  return plan;
}

void settle_unsupported(events::OpenedEvents& opened, Notes& notes) {
  // Cycles stay, to show that the machine has no counters at all.
  std::erase_if(opened.events, [](const events::OpenedEvent& event) {
    const bool is_cycles = event.attr.type == perfdata::event_type::hardware &&
                           (event.attr.config & events::generic_config_mask) == events::hardware_event::cycles;
    return event.failure && event.is_default && !is_cycles;
  });
  std::map<std::string, std::vector<std::string>> names_by_cause;
  for (const events::OpenedEvent& event : opened.events) {
    if (!event.failure) continue;
    std::vector<std::string>& names = names_by_cause[event.failure->why];
    if (!std::ranges::count(names, event.name)) names.push_back(event.name);
    notes.detail(fmt::format("{}: {}", event.name, event.failure->remedy));
  }
  for (const auto& [cause, names] : names_by_cause)
    notes.note(fmt::format("cannot count {}: {}", fmt::join(names, ", "), cause));
}

CountSetup make_count_setup(kernel::Kernel& kernel, const StatOptions& options, const StatPlan& plan,
                            const events::OpenedEvents& opened) {
  CountSetup setup{.cpu_groups = plan.cpu_groups, .options = options.view.counts};
  const bool by_thread = setup.options.aggregation == Aggregation::thread;
  for (const events::OpenedEvent& event : opened.events) {
    setup.events.push_back(event);
    setup.is_supported.push_back(!event.failure);
    for (const events::Counter& counter : event.counters) {
      if (!(by_thread || options.records) || setup.thread_names.contains(counter.tid)) continue;
      setup.thread_names[counter.tid] =
          capture::read_task_status(kernel, counter.tid).value_or(capture::TaskStatus{}).name;
    }
  }
  const bool merges = setup.options.merges_cores;
  setup.metrics = plan.shows_common_metrics ? events::bind_common_metrics(setup.events, merges)
                                            : events::bind_metrics(plan.metrics, setup.events, merges);
  const bool needs_places = setup.options.aggregation != Aggregation::global ||
                            std::ranges::any_of(setup.events, &events::PlannedEvent::per_package);
  if (needs_places) setup.cpu_places = kernel::read_cpu_places(kernel);
  return setup;
}

}  // namespace sonde::features
