// From the readings of counters to the rows of `stat`: scaled, merged, summed by place, averaged, with their metrics.
#pragma once
#include <map>

#include "events/metrics/metrics.h"
#include "events/reading.h"
#include "features/stat/cpu_groups.h"
#include "kernel/machine.h"

namespace sonde::features {

enum class Aggregation { global, cpu, core, die, socket, node, thread, cluster, cache };

struct CountOptions {
  Aggregation aggregation = Aggregation::global;
  int cache_level = 0;             // 0 for the last.
  bool scales = true;              // Estimates the whole count of an event that took turns.
  bool merges_uncore = true;       // One row for an event that several PMUs of a kind have.
  bool merges_cores = false;       // One row for the core types of a hybrid machine.
  bool repeats_core_sums = false;  // A `percore` event's sum is shown for each of the core's CPUs.
};

struct CountSetup {
  events::Plan events;
  std::vector<bool> is_supported;
  std::vector<events::BoundMetric> metrics;
  std::map<int, kernel::CpuLocation> cpu_places;
  CpuGroups cpu_groups;  // Of the clusters or caches that are shown.
  std::map<int, std::string> thread_names;
  CountOptions options;
};

// A mean, and how far to trust it.
class Spread {
 public:
  void add(double value);
  size_t count() const { return count_; }
  double mean() const { return mean_; }
  double error_of_mean() const;
  double error_percent() const { return mean_ == 0 ? 0 : 100 * error_of_mean() / mean_; }

 private:
  size_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

struct MetricValue {
  std::string label;
  std::string pmu;
  double value = 0;  // NaN if it cannot be computed.
};

struct CountRow {
  enum class State { counted, not_counted, not_supported };

  Aggregation place_kind = Aggregation::global;
  std::string place;    // Such as "S0-D0-C1", "CPU3" or "nginx-812".
  size_t counters = 0;  // The CPUs that were summed.
  std::string event, unit, cgroup;
  State state = State::counted;
  double value = 0;
  bool is_whole = true;  // It has no fractions, as it was not converted to a unit.
  double error_percent = 0;
  uint64_t running_ns = 0;
  double running_percent = 100;
  std::vector<MetricValue> metrics;
};

// What was counted after `before`. An event that is a level keeps its later value.
events::Readings counted_since(const events::Plan& plan, events::Readings later, const events::Readings& before);

class CountTable {
 public:
  explicit CountTable(const CountSetup& setup);

  // Each call is one run of the workload, and the rows are their means.
  void add_run(const events::Readings& readings);
  std::vector<CountRow> rows() const;

 private:
  struct AggregationKey {
    Aggregation kind = Aggregation::global;
    std::array<int, 4> numbers{};
    auto operator<=>(const AggregationKey&) const = default;
  };
  struct Cell {
    Spread value, enabled, running;
    // As if its thread had run on the event's CPUs throughout, which a rate over the thread's time needs.
    Spread for_metrics;
    size_t counters = 0;
  };
  using Cells = std::map<AggregationKey, Cell>;

  std::vector<events::Reading> readings_of(const std::vector<size_t>& line, const events::Readings& readings) const;
  std::vector<AggregationKey> places_of(const events::PlannedEvent& event, const events::Reading& reading) const;
  std::string name_of(const AggregationKey& place) const;
  CountRow make_row(size_t line, const AggregationKey& place, const Cell& cell) const;
  size_t line_of(const events::BoundMetric& metric) const;
  double evaluate(const events::BoundMetric& metric, const AggregationKey& place) const;

  const CountSetup& setup_;
  std::vector<std::vector<size_t>> lines_;  // The events that are shown as one.
  std::vector<size_t> line_of_event_;
  std::vector<Cells> cells_;  // By line.
  Spread elapsed_ns_;
};

}  // namespace sonde::features
