// The table of `lock contention`.
#pragma once
#include "base/output.h"
#include "features/lock/lock_waits.h"

namespace sonde::features {

std::string wait_text(uint64_t nanoseconds);  // "14.15 us".

struct LockFigure {
  std::string_view name;  // On the command line.
  std::string_view heading;
  uint64_t (*of)(const LockRow&);
  bool is_time = true;
};
std::span<const LockFigure> lock_figures();

struct LockStyle {
  std::vector<const LockFigure*> figures;
  std::string separator;  // If set, times are plain nanoseconds.
  bool quiet = false;
  bool stacks = false;
};

void print_lock_waits(Output& out, std::span<const LockRow> rows, LockQuery::By by, const LockStyle& style);

}  // namespace sonde::features
