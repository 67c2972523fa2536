// The output of `c2c report`.
#pragma once
#include "analysis/contention.h"
#include "base/output.h"

namespace sonde::output {

// One figure on each line, under the labels that perf gives them.
void print_access_totals(Output& out, const analysis::Contention& contention);

// The ranking of lines, then each one's users.
void print_contended_lines(Output& out, const analysis::Contention& contention);

}  // namespace sonde::output
