// The table of `lock contention`.
#pragma once
#include "analysis/lock_waits.h"
#include "base/output.h"

namespace sonde::output {

struct LockFigure {
  std::string_view name;  // On the command line.
  std::string_view heading;
  uint64_t (*of)(const analysis::LockRow&);
  bool is_time = true;
};
std::span<const LockFigure> lock_figures();

struct LockStyle {
  std::vector<const LockFigure*> figures;
  std::string separator;  // If set, times are plain nanoseconds.
  bool quiet = false;
  bool stacks = false;
};

void print_lock_waits(Output& out, std::span<const analysis::LockRow> rows, analysis::LockQuery::By by,
                      const LockStyle& style);

}  // namespace sonde::output
