// A StackProfile in the formats of other programs. docs/export.md describes each.
#pragma once
#include <map>

#include "analysis/stack_measure.h"
#include "base/output.h"
#include "base/worker_pool.h"

namespace sonde::output {

using Labels = std::map<std::string, std::string>;

// For a profile whose threads are one: see with_roots. A comparison gets two counts on each line, the baseline's first.
void write_folded(Output& out, const analysis::StackProfile& profile, const analysis::StackMeasure& measure,
                  bool marks_kinds);

void write_json_lines(Output& out, const analysis::StackProfile& profile,
                      std::span<const analysis::StackMeasure> measures, const Labels& labels);

// For a profile with addresses. The first measure is the one that viewers start with.
void write_pprof(Output& out, const analysis::StackProfile& profile, std::span<const analysis::StackMeasure> measures,
                 const Labels& labels);

// Speedscope's format spells out each sample's stack, so where they are too many, equal stacks are added up.
bool suits_speedscope_in_order(const analysis::StackProfile& profile);

// These are for a profile with the time of each sample.
void write_speedscope(Output& out, const analysis::StackProfile& profile, const analysis::StackMeasure& measure);
void write_firefox(Output& out, const analysis::StackProfile& profile, const analysis::StackMeasure& measure,
                   const Labels& labels, WorkerPool& pool);

}  // namespace sonde::output
