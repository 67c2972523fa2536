#include "features/stat/counts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "events/generic_events.h"

namespace sonde::features {
namespace {

using events::PlannedEvent;
using events::Reading;

bool shown_as_one(const PlannedEvent& a, const PlannedEvent& b, const CountOptions& options) {
  if (a.position != b.position || a.written_name != b.written_name || a.cgroup != b.cgroup) return false;
  return a.is_core ? options.merges_cores : options.merges_uncore;
}

kernel::CpuLocation place_of_cpu(const CountSetup& setup, int cpu) {
  const auto found = setup.cpu_places.find(cpu);
  return found == setup.cpu_places.end() ? kernel::CpuLocation{} : found->second;
}

// By a cpu= term. Its thread then has a counter on each of those CPUs.
bool is_on_chosen_cpus(const PlannedEvent& event, const Reading& reading) {
  return event.cpus && reading.cpu >= 0 && reading.tid >= 0;
}

// How each thread's time was divided among the core types of a hybrid machine. The kernel reports a counter that rests
// while its thread is on another type just as one that waits for its turn. An event that is on all types tells.
class CoreTypeShares {
 public:
  CoreTypeShares(const events::Plan& plan, const events::Readings& readings) {
    std::map<std::tuple<int, bool, uint64_t, uint64_t>, TimeByPmu> by_thread_and_event;
    for (size_t index = 0; index < plan.size(); ++index) {
      const PlannedEvent& event = plan[index];
      if (!event.is_core) continue;
      const bool is_generic = event.attr.type != perfdata::event_type::raw && events::is_core_type(event.attr.type);
      const uint64_t kind = is_generic ? event.attr.config & events::generic_config_mask : event.position;
      for (const Reading& reading : readings.by_event[index]) {
        if (reading.cpu >= 0) continue;
        by_thread_and_event[{reading.tid, is_generic, is_generic ? event.attr.type : 0, kind}].emplace(
            event.pmu, static_cast<double>(reading.running));
      }
    }
    // The event that is on the most types and ran for longest tells best.
    for (auto& [key, times] : by_thread_and_event) {
      TimeByPmu& best = by_thread_[std::get<0>(key)];
      if (std::pair(times.size(), total(times)) > std::pair(best.size(), total(best))) best = std::move(times);
    }
  }

  double share(const std::string& pmu, int tid) const {
    const auto times = by_thread_.find(tid);
    if (times == by_thread_.end() || !times->second.contains(pmu) || total(times->second) == 0) return 1;
    return times->second.at(pmu) / total(times->second);
  }

 private:
  using TimeByPmu = std::map<std::string, double>;

  static double total(const TimeByPmu& times) {
    double sum = 0;
    for (const auto& [pmu, time] : times) sum += time;
    return sum;
  }

  std::map<int, TimeByPmu> by_thread_;
};

}  // namespace

void Spread::add(double value) {
  const double from_old_mean = value - mean_;
  mean_ += from_old_mean / static_cast<double>(++count_);
  squares_ += from_old_mean * (value - mean_);
}

double Spread::error_of_mean() const {
  return count_ < 2 ? 0 : std::sqrt(squares_ / static_cast<double>((count_ - 1) * count_));
}

events::Readings counted_since(const events::Plan& plan, events::Readings later, const events::Readings& before) {
  const auto subtract = [](uint64_t& total, uint64_t earlier) { total -= std::min(total, earlier); };
  subtract(later.elapsed_ns, before.elapsed_ns);
  for (size_t event = 0; event < before.by_event.size(); ++event) {
    for (size_t i = 0; i < std::min(before.by_event[event].size(), later.by_event[event].size()); ++i) {
      Reading& reading = later.by_event[event][i];
      if (!plan[event].is_snapshot) subtract(reading.value, before.by_event[event][i].value);
      subtract(reading.enabled, before.by_event[event][i].enabled);
      subtract(reading.running, before.by_event[event][i].running);
    }
  }
  return later;
}

CountTable::CountTable(const CountSetup& setup) : setup_(setup) {
  for (size_t index = 0; index < setup.events.size(); ++index) {
    const auto line = std::ranges::find_if(lines_, [&](const std::vector<size_t>& events) {
      return shown_as_one(setup.events[events.front()], setup.events[index], setup.options);
    });
    line_of_event_.push_back(line - lines_.begin());
    (line == lines_.end() ? lines_.emplace_back() : *line).push_back(index);
  }
  cells_.resize(lines_.size());
}

std::vector<Reading> CountTable::readings_of(const std::vector<size_t>& line, const events::Readings& readings) const {
  std::vector<Reading> all;
  std::map<int, size_t> index_of_thread;
  for (const size_t event : line) {
    std::set<std::pair<int, int>> packages;
    for (const Reading& reading : readings.by_event[event]) {
      const kernel::CpuLocation place = place_of_cpu(setup_, reading.cpu);
      if (setup_.events[event].per_package && !packages.emplace(place.socket, place.die).second) continue;
      const bool follows_thread = reading.cpu < 0 || is_on_chosen_cpus(setup_.events[event], reading);
      if (!follows_thread || index_of_thread.emplace(reading.tid, all.size()).second) {
        all.push_back(reading);
        continue;
      }
      // A thread's counter on one core type or CPU rests while the thread is on another. Together they miss nothing, so
      // scaling each by itself would count the thread twice.
      Reading& other = all[index_of_thread[reading.tid]];
      other.value += reading.value;
      other.enabled = std::max(other.enabled, reading.enabled);
      other.running = std::min(other.running + reading.running, other.enabled);
    }
  }
  return all;
}

std::vector<CountTable::AggregationKey> CountTable::places_of(const PlannedEvent& event, const Reading& reading) const {
  const kernel::CpuLocation at = place_of_cpu(setup_, reading.cpu);
  const AggregationKey core{Aggregation::core, {at.socket, at.die, at.core}};
  switch (const Aggregation kind = setup_.options.aggregation) {
    case Aggregation::global:
      return {{}};
    case Aggregation::thread:
      return {{kind, {reading.tid}}};
    case Aggregation::node:
      return {{kind, {at.node}}};
    case Aggregation::socket:
      return {{kind, {at.socket}}};
    case Aggregation::die:
      return {{kind, {at.socket, at.die}}};
    case Aggregation::core:
      return {core};
    case Aggregation::cluster:
    case Aggregation::cache: {
      const auto found = setup_.cpu_groups.find(reading.cpu);
      const CpuGroup group = found == setup_.cpu_groups.end() ? CpuGroup() : found->second;
      return {{kind, {at.socket, at.die, group.level, group.id}}};
    }
    case Aggregation::cpu:
      break;
  }
  if (!event.per_core) return {{Aggregation::cpu, {reading.cpu}}};
  if (!setup_.options.repeats_core_sums) return {core};
  std::vector<AggregationKey> siblings;
  for (const auto& [cpu, place] : setup_.cpu_places) {
    if (core.numbers == std::array{place.socket, place.die, place.core, 0})
      siblings.push_back({Aggregation::cpu, {cpu}});
  }
  return siblings;
}

void CountTable::add_run(const events::Readings& readings) {
  struct Sum {
    double value = 0, for_metrics = 0, enabled = 0, running = 0;
    std::set<int> cpus;
  };
  const CoreTypeShares core_types(setup_.events, readings);
  elapsed_ns_.add(static_cast<double>(readings.elapsed_ns));
  for (size_t line = 0; line < lines_.size(); ++line) {
    std::map<AggregationKey, Sum> sums;
    const PlannedEvent& event = setup_.events[lines_[line].front()];
    for (const Reading& reading : readings_of(lines_[line], readings)) {
      const bool took_turns = setup_.options.scales && reading.running != 0 && reading.running < reading.enabled;
      const double factor =
          took_turns ? static_cast<double>(reading.enabled) / static_cast<double>(reading.running) : 1;
      // Nothing was missed in the time that the thread spent on other CPUs than the event's.
      const bool is_one_type = event.is_core && lines_[line].size() == 1;
      const double share = is_one_type ? core_types.share(event.pmu, reading.tid) : 1;
      const double shown_factor = is_on_chosen_cpus(event, reading) ? 1 : std::max(1.0, factor * share);
      for (const AggregationKey& place : places_of(event, reading)) {
        Sum& sum = sums[place];
        sum.value += static_cast<double>(reading.value) * shown_factor;
        sum.for_metrics += static_cast<double>(reading.value) * factor;
        sum.enabled += static_cast<double>(reading.enabled);
        sum.running += static_cast<double>(reading.running);
        sum.cpus.insert(reading.cpu);
      }
    }
    for (const auto& [place, sum] : sums) {
      Cell& cell = cells_[line][place];
      // A run in which the event never got a counter says nothing about its count.
      if (sum.running != 0 || sum.enabled == 0) {
        cell.value.add(sum.value);
        cell.for_metrics.add(sum.for_metrics);
      }
      cell.enabled.add(sum.enabled);
      cell.running.add(sum.running);
      cell.counters = sum.cpus.size();
    }
  }
}

std::string CountTable::name_of(const AggregationKey& place) const {
  const auto [first, second, third, fourth] = place.numbers;
  switch (place.kind) {
    case Aggregation::global:
      return {};
    case Aggregation::cpu:
      return fmt::format("CPU{}", first);
    case Aggregation::core:
      return fmt::format("S{}-D{}-C{}", first, second, third);
    case Aggregation::cluster:
      return fmt::format("S{}-D{}-CLS{}", first, second, fourth);
    case Aggregation::cache:
      return fmt::format("S{}-D{}-L{}-ID{}", first, second, third, fourth);
    case Aggregation::die:
      return fmt::format("S{}-D{}", first, second);
    case Aggregation::socket:
      return fmt::format("S{}", first);
    case Aggregation::node:
      return fmt::format("N{}", first);
    case Aggregation::thread:
      break;
  }
  const auto name = setup_.thread_names.find(first);
  return fmt::format("{}-{}", name == setup_.thread_names.end() ? "" : name->second, first);
}

// A metric is shown beside the first event of its formula.
size_t CountTable::line_of(const events::BoundMetric& metric) const {
  for (const std::vector<size_t>& operand : metric.operands) {
    if (!operand.empty()) return line_of_event_[operand.front()];
  }
  return 0;
}

double CountTable::evaluate(const events::BoundMetric& metric, const AggregationKey& place) const {
  std::vector<events::Formula::Operand> operands;
  for (const std::vector<size_t>& indexes : metric.operands) {
    if (indexes.empty()) {
      operands.push_back({elapsed_ns_.mean() / 1e9});
      continue;
    }
    std::set<size_t> lines;
    for (const size_t index : indexes) lines.insert(line_of_event_[index]);
    std::optional<double> sum;
    for (const size_t line : lines) {
      const auto cell = cells_[line].find(place);
      if (cell != cells_[line].end() && cell->second.running.mean() > 0)
        sum = sum.value_or(0) + cell->second.for_metrics.mean();
    }
    // Formulas take the clocks in nanoseconds, and the tool events in seconds.
    const PlannedEvent& event = setup_.events[indexes.front()];
    const double scale = event.tool != events::Tool::none ? 1e-9 : (events::is_clock(event.attr) ? 1 : event.scale);
    operands.push_back({sum.value_or(NAN) * scale, static_cast<double>(indexes.size())});
  }
  return metric.formula.evaluate(operands) * metric.scale;
}

CountRow CountTable::make_row(size_t line, const AggregationKey& place, const Cell& cell) const {
  const PlannedEvent& event = setup_.events[lines_[line].front()];
  CountRow row{.place_kind = place.kind,
               .place = name_of(place),
               .counters = cell.counters,
               .event = lines_[line].size() > 1 ? event.written_name : event.name,
               .unit = event.unit,
               .cgroup = event.cgroup,
               .value = cell.value.mean() * event.scale,
               .is_whole = event.scale == std::floor(event.scale),
               .error_percent = cell.value.error_percent(),
               .running_ns = static_cast<uint64_t>(std::llround(cell.running.mean()))};
  if (cell.enabled.mean() > 0) row.running_percent = 100 * cell.running.mean() / cell.enabled.mean();
  if (cell.running.mean() == 0) row.state = CountRow::State::not_counted;
  if (std::ranges::none_of(lines_[line], [&](size_t index) { return setup_.is_supported[index]; })) {
    row.state = CountRow::State::not_supported;
  }
  for (const events::BoundMetric& metric : setup_.metrics) {
    if (line_of(metric) == line) row.metrics.push_back({metric.label, metric.pmu, evaluate(metric, place)});
  }
  return row;
}

std::vector<CountRow> CountTable::rows() const {
  std::set<AggregationKey> all_places;
  for (const Cells& cells : cells_) {
    for (const auto& [place, cell] : cells) all_places.insert(place);
  }
  if (all_places.empty()) all_places.emplace();

  std::vector<std::pair<AggregationKey, CountRow>> placed;
  const Aggregation aggregation = setup_.options.aggregation;
  for (size_t line = 0; line < lines_.size(); ++line) {
    const size_t first = placed.size();
    for (const auto& [place, cell] : cells_[line]) placed.emplace_back(place, make_row(line, place, cell));
    if (cells_[line].empty()) {
      for (const AggregationKey& place : all_places) placed.emplace_back(place, make_row(line, place, {}));
    }
    if (aggregation == Aggregation::thread) {
      std::stable_sort(placed.begin() + first, placed.end(),
                       [](auto& a, auto& b) { return a.second.value > b.second.value; });
    }
  }
  // CPUs and threads are listed under each event, and larger parts of the machine each with all of their events.
  if (aggregation != Aggregation::cpu && aggregation != Aggregation::thread) {
    std::ranges::stable_sort(placed, {}, &std::pair<AggregationKey, CountRow>::first);
  }
  std::vector<CountRow> rows;
  rows.reserve(placed.size());
  for (auto& [place, row] : placed) rows.push_back(std::move(row));
  return rows;
}

}  // namespace sonde::features
