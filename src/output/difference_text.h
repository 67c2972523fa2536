// The tables of `diff`.
#pragma once
#include "analysis/difference.h"
#include "base/output.h"

namespace sonde::output {

struct DifferenceStyle {
  analysis::Comparison comparison;
  std::string separator;
  bool periods = false;
  bool formulas = false;
  bool quiet = false;
  std::vector<std::string> files;  // Listed above each table.
};

void print_difference(Output& out, const analysis::DifferenceTable& table, const DifferenceStyle& style);

// "153.25ms" for a time, and else the plain count.
std::string amount_text(const analysis::DifferenceTable& table, uint64_t period);

}  // namespace sonde::output
