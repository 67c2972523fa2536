// The output of `c2c report`.
#pragma once
#include "base/output.h"
#include "features/c2c/cache_lines.h"

namespace sonde::features {

// One figure on each line, under the labels that perf gives them.
void print_access_totals(Output& out, const Contention& contention);

// The ranking of lines, then each one's users.
void print_contended_lines(Output& out, const Contention& contention);

}  // namespace sonde::features
