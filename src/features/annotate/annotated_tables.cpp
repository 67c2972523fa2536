#include "features/annotate/annotated_tables.h"

#include <algorithm>

namespace sonde::features {
namespace {

struct RankedFunction {
  const profile::SampledFunction* sampled;
  std::vector<uint64_t> periods;  // By column.
};

bool is_listed_before(const RankedFunction& a, const RankedFunction& b) {
  const auto place = [](const RankedFunction& ranked) {
    const resolve::Function::Identity& function = ranked.sampled->function->identity();
    return std::tie(function.dso->path(), function.dso->identity().build_id, function.offset, function.size);
  };
  return a.periods != b.periods ? a.periods > b.periods : place(a) < place(b);
}

AnnotatedTable fill_table(profile::Table table, std::span<const profile::SampledFunction> functions,
                          std::span<const profile::Weight> totals, double min_percent) {
  std::vector<RankedFunction> ranked;
  for (const profile::SampledFunction& function : functions) {
    RankedFunction each{&function, std::vector<uint64_t>(table.events.size())};
    bool is_shown = false;
    for (const profile::SampledOffset& place : function.places) {
      const size_t column = std::ranges::find(table.events, place.event) - table.events.begin();
      if (column == table.events.size()) continue;
      table.samples += place.hits.samples;
      table.totals[column].period += place.hits.period;
      each.periods[column] += place.hits.period;
      is_shown |= 100 * static_cast<double>(each.periods[column]) >=
                  min_percent * static_cast<double>(totals[place.event].period);
    }
    if (is_shown) ranked.push_back(std::move(each));
  }
  std::ranges::sort(ranked, is_listed_before);
  AnnotatedTable filled{std::move(table)};
  for (const RankedFunction& each : ranked) filled.functions.push_back(each.sampled);
  return filled;
}

}  // namespace

std::vector<AnnotatedTable> fill_tables(std::vector<profile::Table> tables,
                                        std::span<const profile::SampledFunction> functions,
                                        std::span<const profile::Weight> totals, double min_percent) {
  std::vector<AnnotatedTable> filled;
  for (profile::Table& table : tables) {
    AnnotatedTable one = fill_table(std::move(table), functions, totals, min_percent);
    if (!one.functions.empty()) filled.push_back(std::move(one));
  }
  return filled;
}

}  // namespace sonde::features
