#include "events/metrics/metrics.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "events/draft.h"
#include "events/generic_events.h"
#include "events/metrics/builtin_metrics.h"
#include "events/opening/watchdog.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

constexpr std::string_view duration_event = "duration_time";

// Intel's CPUs state the rate of their time stamp counter in their name, as in "@ 2.10GHz".
std::optional<double> nominal_frequency(kernel::Kernel& kernel) {
  const std::string text = kernel.read_file("/proc/cpuinfo").value_or("");
  std::string_view rest = text;
  take_until(rest, '@');
  if (const auto ghz = parse_real(trim(take_until(rest, 'G')))) return *ghz * 1e9;
  const auto khz = kernel::read_number(kernel, "/sys/devices/system/cpu/cpu0/cpufreq/base_frequency");
  return khz ? std::optional<double>(*khz * 1000) : std::nullopt;
}

std::optional<double> machine_constant(Catalog& catalog, const MetricTargets& where, const std::string& name) {
  kernel::Kernel& kernel = catalog.kernel();
  const Targets& targets = where.targets;
  if (name == "target_cpu") return targets.threads.empty();
  if (name == "has_pmem") {
    const auto tables = kernel.list_folder("/sys/firmware/acpi/tables");
    return tables && std::ranges::count(*tables, "NFIT") > 0;
  }
  if (name == "system_tsc_freq") return nominal_frequency(kernel);
  if (name == "slots") {
    const auto cores = catalog.chosen_cores();
    return cores.empty() ? std::nullopt : parse_unsigned(cores.front()->capability("slots").value_or(""));
  }
  const auto places = kernel::read_cpu_places(kernel);
  std::set<std::array<int, 3>> sockets, dies, cores, counted_cores;
  for (const auto& [cpu, place] : places) {
    sockets.insert({place.socket});
    dies.insert({place.socket, place.die});
    cores.insert({place.socket, place.die, place.core});
    if (std::ranges::binary_search(targets.cpus, cpu)) counted_cores.insert({place.socket, place.die, place.core});
  }
  if (name == "num_cpus" || name == "num_cpus_online") return places.size();
  if (name == "num_packages") return sockets.size();
  if (name == "num_dies") return dies.size();
  if (name == "num_cores") return cores.size();
  if (name == "smt_on") return places.size() > cores.size();
  if (name != "core_wide") return std::nullopt;
  return targets.threads.empty() && !where.splits_cores && std::ranges::all_of(places, [&](const auto& entry) {
           const kernel::CpuLocation& place = entry.second;
           return !counted_cores.contains({place.socket, place.die, place.core}) ||
                  std::ranges::binary_search(targets.cpus, entry.first);
         });
}

class MetricRequester {
 public:
  MetricRequester(Catalog& catalog, std::span<const Metric> known, const MetricTargets& where, Selection& selection)
      : catalog_(catalog), known_(known), where_(where), selection_(selection) {}

  Result<std::vector<RequestedMetric>> request(std::span<const std::string> names, Notes& notes) {
    next_position_ = SONDE_TRY(count_written_events(selection_));
    std::vector<RequestedMetric> requested;
    std::set<const Metric*> done;
    for (const std::string& name : names) {
      const auto is_named = [&](const std::string& other) { return equals_ignoring_case(name, other); };
      std::vector<Error> failures;
      size_t named = 0;
      for (const Metric& metric : known_) {
        if (!is_named(metric.name) && std::ranges::none_of(metric.groups, is_named)) continue;
        ++named;
        if (done.contains(&metric)) continue;
        Result<RequestedMetric> one = request_one(metric);
        if (!one) {
          failures.push_back(std::move(one.error()));
          continue;
        }
        requested.push_back(*std::move(one));
        done.insert(&metric);
      }
      if (named == 0) return unknown_metric(name);
      if (failures.size() == named) return Failure(failures.front());
      for (const Error& failure : failures) notes.warn({failure.what, failure.why});
    }
    return requested;
  }

 private:
  using Positions = std::map<std::string, size_t>;

  Result<RequestedMetric> request_one(const Metric& metric) {
    const std::string what = fmt::format("cannot use the metric {}", metric.name);
    auto formula = Formula::compile(metric.formula, scope_of(metric));
    if (!formula) return fail(what, fmt::format("in its formula, {}", formula.error().why));
    if (!where_.shares_events) groups_ = singles_ = {};
    std::vector<std::string> events;
    for (const std::string& event : formula->events()) {
      if (event == duration_event) continue;
      if (is_retirement_latency(event)) {
        return fail(what, fmt::format("it needs {}, a retirement latency that the JSON files do not give", event),
                    "give that event a RetirementLatencyMean there");
      }
      events.push_back(on_own_pmu(metric, event));
      if (const auto found = drafts_of(events.back()); !found) {
        return fail(what, found.error().summary(), found.error().remedy);
      }
    }
    const Positions positions = where_.groups && may_group(metric) ? group_with(events) : add_singly(events);
    RequestedMetric requested{metric, *std::move(formula)};
    for (const std::string& event : requested.formula.events()) {
      requested.positions.push_back(event == duration_event ? SIZE_MAX : positions.at(on_own_pmu(metric, event)));
    }
    return requested;
  }

  bool may_group(const Metric& metric) const {
    switch (metric.ungrouped) {
      case Metric::Ungrouped::never:
        return true;
      case Metric::Ungrouped::with_watchdog:
        return !is_watchdog_on(catalog_.kernel());
      case Metric::Ungrouped::with_smt:
        return machine_constant(catalog_, where_, "smt_on") == 0;
      case Metric::Ungrouped::always:
        break;
    }
    return false;
  }

  // Topdown events can be counted only in a group, so they keep one among themselves.
  Positions add_singly(const std::vector<std::string>& events) {
    std::vector<std::string> topdown;
    Positions positions;
    for (const std::string& event : events) {
      if (std::ranges::any_of(drafts_of(event).value(), is_topdown_event)) {
        topdown.push_back(event);
      } else {
        positions[event] = group_with({event}, singles_).at(event);
      }
    }
    const Positions group = group_with(topdown, singles_);
    for (const std::string& event : topdown) positions[event] = group.at(event);
    return positions;
  }

  Positions group_with(const std::vector<std::string>& events) { return group_with(events, groups_); }

  Positions group_with(const std::vector<std::string>& events, std::vector<Positions>& earlier) {
    for (const Positions& group : earlier) {
      if (std::ranges::all_of(events, [&](const std::string& event) { return group.contains(event); })) return group;
    }
    Positions& group = earlier.emplace_back();
    // Software events never take turns unless a group makes them, so they stay outside.
    std::vector<std::string> together;
    for (const std::string& event : events) {
      if (group.contains(event) || std::ranges::count(together, event)) continue;
      if (!never_takes_turns(event)) {
        together.push_back(event);
        continue;
      }
      group[event] = next_position_++;
      selection_.requests.push_back({event});
    }
    for (const std::string& event : together) group[event] = next_position_++;
    if (!together.empty()) selection_.requests.push_back({fmt::format("{{{}}}:W", fmt::join(together, ","))});
    return group;
  }

  static bool never_takes_turns(const std::string& event) {
    const auto generic = find_generic_event(event);
    return generic && !is_core_type(generic->type);
  }

  std::string on_own_pmu(const Metric& metric, const std::string& event) const {
    const Pmu* pmu = catalog_.is_hybrid() ? catalog_.pmus().find(metric.pmu) : nullptr;
    std::string_view modifiers = event;
    const std::string_view name = take_until(modifiers, ':');
    const auto generic = find_generic_event(name);
    const bool is_its_own = pmu && (catalog_.find_alias(*pmu, name) || (generic && is_core_type(generic->type)));
    return is_its_own ? fmt::format("{}/{}/{}", metric.pmu, name, modifiers) : event;
  }

  Result<std::vector<Draft>> drafts_of(const std::string& text) const {
    const std::vector<WrittenItem> items = SONDE_TRY(parse_event_list(text));
    if (items.size() != 1 || items.front().is_group) return fail(fmt::format("'{}' is not one event", text));
    return resolve_event(catalog_, text, items.front().events.front());
  }

  static bool is_retirement_latency(std::string_view event) { return event.ends_with(":R") || event.ends_with("/R"); }

  // `event` is as in "NAME:R" or "cpu_core/NAME/R".
  std::optional<std::string> mean_latency(const Metric& metric, std::string_view event) const {
    event.remove_suffix(2);
    const std::string_view pmu = event.find('/') == event.npos ? metric.pmu : take_until(event, '/');
    for (const VendorEvent& known : catalog_.vendor().events) {
      const bool is_it = equals_ignoring_case(known.alias.name, event) && (known.pmu.empty() || known.pmu == pmu);
      if (is_it && known.retirement_latency) return fmt::to_string(*known.retirement_latency);
    }
    return std::nullopt;
  }

  FormulaScope scope_of(const Metric& metric) const {
    const auto formula_of_metric = [this, &metric](const std::string& name) -> std::optional<std::string> {
      if (is_retirement_latency(name)) return mean_latency(metric, name);
      for (const Metric& other : known_) {
        const bool fits = other.pmu == metric.pmu || other.pmu.empty() || metric.pmu.empty();
        // A metric may bear the name of the event that it is made from.
        if (other.name == name && fits && &other != &metric) return other.formula;
      }
      return std::nullopt;
    };
    const auto is_cpu = [this](const std::string& identifier) { return is_cpu_model(catalog_.kernel(), identifier); };
    return {formula_of_metric, [this](const std::string& name) { return machine_constant(catalog_, where_, name); },
            [this, &metric](const std::string& event) { return drafts_of(on_own_pmu(metric, event)).has_value(); },
            is_cpu};
  }

  Failure unknown_metric(const std::string& name) const {
    const Error* missing = catalog_.why_no_vendor();
    if (lower_case(name).starts_with("topdownl")) {
      const std::string what = fmt::format("cannot compute {}", name);
      if (catalog_.pmus().cores().empty()) return fail(what, why_no_counters(catalog_.kernel()));
      return fail(
          what, "the kernel publishes no events for that level on this CPU",
          missing ? missing->remedy : "newer tables of this CPU may have it: name their directory with --events-dir");
    }
    std::vector<std::string> names;
    for (const Metric& metric : known_) {
      names.push_back(metric.name);
      names.insert(names.end(), metric.groups.begin(), metric.groups.end());
    }
    return fail_usage(fmt::format("unknown metric '{}'", name), missing ? missing->summary() : "",
                      did_you_mean(name, names, missing ? missing->remedy : "'sonde list metric' shows them"));
  }

  Catalog& catalog_;
  std::span<const Metric> known_;
  const MetricTargets& where_;
  Selection& selection_;
  size_t next_position_ = 0;
  std::vector<Positions> groups_;
  std::vector<Positions> singles_;  // Shared by the metrics that may not have a group.
};

// Whether an event of the plan can serve as the formula's event of that index.
using OperandTest = std::function<bool(size_t operand, const PlannedEvent& event)>;

std::optional<BoundMetric> bind_in(const Metric& metric, const Formula& formula, const Plan& plan,
                                   const OperandTest& serves) {
  BoundMetric bound{.label = metric.unit.empty() ? metric.name : fmt::format("{}  {}", metric.unit, metric.name),
                    .scale = metric.scale,
                    .formula = formula};
  for (size_t operand = 0; operand < formula.events().size(); ++operand) {
    std::vector<size_t>& events = bound.operands.emplace_back();
    if (formula.events()[operand] == duration_event) continue;
    for (size_t index = 0; index < plan.size(); ++index) {
      const bool is_first_choice = events.empty() || plan[events.front()].position == plan[index].position;
      if (is_first_choice && !plan[index].is_implied && serves(operand, plan[index])) events.push_back(index);
    }
    if (events.empty()) return std::nullopt;
  }
  return bound;
}

// Once for each cgroup and core type that has all of its events.
void bind_everywhere(const Metric& metric, const Formula& formula, const Plan& plan, bool merges_cores,
                     const OperandTest& serves, std::vector<BoundMetric>& all) {
  std::set<std::string> cgroups = {""}, pmus;
  for (const PlannedEvent& event : plan) {
    cgroups.insert(event.cgroup);
    if (event.is_core && !merges_cores) pmus.insert(event.pmu);
  }
  const bool is_hybrid = pmus.size() > 1;
  pmus.insert("");
  for (const std::string& cgroup : cgroups) {
    const size_t before = all.size();
    const auto bind_for = [&](const std::string& pmu, bool takes_any_core) {
      auto bound = bind_in(metric, formula, plan, [&](size_t operand, const PlannedEvent& event) {
        const bool is_here = (event.cgroup == cgroup || event.tool != Tool::none) &&
                             (!event.is_core || takes_any_core || event.pmu == pmu);
        return is_here && serves(operand, event);
      });
      if (!bound) return false;
      bound->pmu = is_hybrid ? pmu : "";
      all.push_back(*std::move(bound));
      return true;
    };
    for (const std::string& pmu : pmus) {
      if (bind_for(pmu, merges_cores) && pmu.empty()) break;  // It needs no core PMU, so once is enough.
    }
    // A vendor's formula may name the events of two core types.
    if (all.size() == before && !metric.groups.empty()) bind_for("", true);
  }
}

}  // namespace

std::vector<Metric> available_metrics(Catalog& catalog) {
  std::vector<Metric> metrics = catalog.vendor().metrics;
  std::erase_if(metrics, [&](const Metric& metric) {
    const Pmu* pmu = catalog.pmus().find(metric.pmu);
    return pmu && !catalog.is_chosen(*pmu);
  });
  const auto add_unless_defined = [&](const std::vector<Metric>& builtin) {
    for (const Metric& metric : builtin) {
      if (!std::ranges::count(catalog.vendor().metrics, metric.name, &Metric::name)) metrics.push_back(metric);
    }
  };
  add_unless_defined(common_metrics());
  add_unless_defined(topdown_metrics(catalog));
  add_unless_defined(smi_metrics(catalog));
  return metrics;
}

Result<std::vector<RequestedMetric>> request_metrics(Catalog& catalog, std::span<const Metric> known,
                                                     std::span<const std::string> names, const MetricTargets& where,
                                                     Selection& selection, Notes& notes) {
  return MetricRequester(catalog, known, where, selection).request(names, notes);
}

std::vector<BoundMetric> bind_metrics(std::span<const RequestedMetric> requested, const Plan& plan, bool merges_cores) {
  std::vector<BoundMetric> bound;
  for (const RequestedMetric& each : requested) {
    const auto serves = [&](size_t operand, const PlannedEvent& event) {
      return event.position == each.positions[operand];
    };
    bind_everywhere(each.metric, each.formula, plan, merges_cores, serves, bound);
  }
  return bound;
}

std::vector<BoundMetric> bind_common_metrics(const Plan& plan, bool merges_cores) {
  // A ratio of hardware events means something only if both were counted in the same code.
  const auto levels_of = [](const PlannedEvent& event) {
    return std::pair<bool, bool>(event.attr.exclude_user, event.attr.exclude_kernel);
  };
  std::set<std::pair<bool, bool>> all_levels;
  for (const PlannedEvent& event : plan) all_levels.insert(levels_of(event));

  std::vector<BoundMetric> bound;
  for (const Metric& metric : common_metrics()) {
    const Formula formula = common_formula(metric);
    std::vector<GenericEvent> wanted;
    for (const std::string& name : formula.events()) wanted.push_back(find_generic_event(name).value());
    for (const auto& levels : all_levels) {
      const auto serves = [&](size_t operand, const PlannedEvent& event) {
        if (is_clock({.type = wanted[operand].type, .config = wanted[operand].config})) {
          return is_clock(event.attr) && (operand > 0 || levels_of(event) == levels);
        }
        return event.attr.type == wanted[operand].type && levels_of(event) == levels &&
               (event.attr.config & generic_config_mask) == wanted[operand].config;
      };
      bind_everywhere(metric, formula, plan, merges_cores, serves, bound);
    }
  }
  return bound;
}

}  // namespace sonde::events
