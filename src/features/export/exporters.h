// A StackProfile in the formats of other programs. docs/export.md describes each.
#pragma once
#include <map>

#include "base/output.h"
#include "base/worker_pool.h"
#include "profile/stacks/stack_measure.h"

namespace sonde::features {

using Labels = std::map<std::string, std::string>;

void write_json_lines(Output& out, const profile::StackProfile& profile,
                      std::span<const profile::StackMeasure> measures, const Labels& labels);

// For a profile with addresses. The first measure is the one that viewers start with.
void write_pprof(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
                 const Labels& labels);

// Speedscope's format spells out each sample's stack, so where they are too many, equal stacks are added up.
bool suits_speedscope_in_order(const profile::StackProfile& profile);

// These are for a profile with the time of each sample.
void write_speedscope(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure);
void write_chrome(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure,
                  const Labels& labels);
void write_firefox(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure,
                   const Labels& labels, WorkerPool& pool);

}  // namespace sonde::features
