#include "profile/tables/build_tables.h"

#include <malloc.h>

#include "profile/tables/row_builder.h"
#include "profile/tables/row_order.h"
#include "profile/tables/tallies.h"

namespace sonde::profile {

std::vector<Table> empty_tables(const perfdata::Metadata& metadata, Query::Grouping grouping) {
  std::vector<Table> tables;
  const bool all_in_one = grouping == Query::Grouping::all && metadata.groups.empty();
  auto group = grouping == Query::Grouping::none ? metadata.groups.end() : metadata.groups.begin();
  for (uint32_t event = 0, group_end = 0; event < metadata.events.size(); ++event) {
    const std::optional<perfdata::HeapView> heap = perfdata::heap_view_of(metadata.events[event]);
    if (tables.empty() || (event >= group_end && !all_in_one) || heap || tables.back().heap)
      tables.push_back({.heap = heap});
    if (group != metadata.groups.end() && group->leader == event) {
      if (group->size > 1) tables.back().group_name = group->name == "{anon_group}" ? "anon group" : group->name;
      group_end = event + (group++)->size;
    }
    if (!tables.back().events.empty() && metadata.events[event].attr.is_dummy()) continue;
    tables.back().events.push_back(event);
    tables.back().totals.emplace_back();
  }
  std::ranges::stable_partition(tables, [](const Table& table) { return table.heap.has_value(); });
  return tables;
}

namespace {

void drop_other_symbols(Table& table, const Profile& profile, const Query& query) {
  const size_t key = query.layout.find_key("symbol").value();
  std::erase_if(table.rows, [&](const Row& row) {
    return profile.cells[key][row.cells[key]].text.find(query.symbol_part) == std::string::npos;
  });
}

}  // namespace

Profile build_tables(std::vector<Histogram> histograms, const Query& query, resolve::Recording& recording) {
  Profile profile{empty_tables(recording.metadata(), query.grouping)};
  profile.cells.resize(query.layout.keys.size());
  constexpr size_t max_entries_of_small_histogram = 50'000;
  const bool is_large = std::ranges::any_of(histograms, [](const Histogram& histogram) {
    return histogram.weights.entries().size() > max_entries_of_small_histogram;
  });
  MergedHistogram merged = merge_histograms(std::move(histograms), query, recording, profile);
  if (is_large) ::malloc_trim(0);  // The histograms lay in the workers' heaps, which this thread's rows cannot reuse.
  build_rows(std::move(merged), query, recording.pool(), profile);
  sum_tallies(profile, query.layout);
  for (Table& table : profile.tables) {
    table.is_wall_time = query.adds_up_wall_time;
    if (!query.symbol_part.empty()) drop_other_symbols(table, profile, query);
    sort_rows(table.rows, query, recording.pool());
  }
  return profile;
}

std::vector<bool> sampled_events(std::span<const Histogram> histograms) {
  std::vector<bool> is_sampled(histograms.front().events.size());
  for (const Histogram& histogram : histograms) {
    for (size_t event = 0; event < is_sampled.size(); ++event) {
      if (histogram.events[event].samples > 0) is_sampled[event] = true;
    }
  }
  return is_sampled;
}

void drop_unsampled_members(Table& table, const std::vector<bool>& is_sampled) {
  if (std::ranges::none_of(table.events, [&](uint32_t event) { return is_sampled[event]; })) return;
  for (auto member = std::ssize(table.events); member-- > 0;) {
    if (is_sampled[table.events[member]]) continue;
    table.events.erase(table.events.begin() + member);
    table.totals.erase(table.totals.begin() + member);
    for (Row& row : table.rows) row.measures.erase(row.measures.begin() + member);
  }
}

}  // namespace sonde::profile
