// The tables of `diff`.
#pragma once
#include "base/output.h"
#include "features/diff/difference.h"

namespace sonde::features {

struct DifferenceStyle {
  Comparison comparison;
  std::string separator;
  bool periods = false;
  bool formulas = false;
  bool quiet = false;
  std::vector<std::string> files;  // Listed above each table.
};

void print_difference(Output& out, const DifferenceTable& table, const DifferenceStyle& style);

// "153.25ms" for a time, and else the plain count.
std::string amount_text(const DifferenceTable& table, uint64_t period);

}  // namespace sonde::features
