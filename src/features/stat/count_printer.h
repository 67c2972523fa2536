// The output of `stat`: a table for people, or perf's CSV or JSON lines.
#pragma once
#include <memory>

#include "base/output.h"
#include "features/stat/counts.h"

namespace sonde::features {

struct CountStyle {
  std::optional<std::string> separator;  // For CSV.
  bool json = false;
  bool metrics_only = false;
  bool groups_digits = true;   // As the user's locale does, in the table.
  bool lists_runs = false;     // --table.
  bool clears_screen = false;  // Before each interval.
  bool labels_summary = true;  // In CSV, "summary" stands in the column of the intervals' times.
  bool has_spread = false;     // There were several runs.
  bool has_cgroups = false;
  Aggregation aggregation = Aggregation::global;

  bool is_for_programs() const { return separator || json; }
};

struct RunTimes {
  std::vector<double> elapsed;  // Seconds, for each run.
  std::optional<double> user, system;
};

class CountPrinter {
 public:
  virtual ~CountPrinter() = default;

  virtual void print_interval(std::span<const CountRow> rows, uint64_t time_ns) = 0;
  // `subject` is what was measured, such as "'ls -l'".
  virtual void print_totals(std::span<const CountRow> rows, std::string_view subject, const RunTimes& times) = 0;
};

std::unique_ptr<CountPrinter> make_count_printer(Output& out, const CountStyle& style);

}  // namespace sonde::features
