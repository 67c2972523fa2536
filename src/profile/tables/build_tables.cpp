#include "profile/tables/build_tables.h"

#include <malloc.h>

#include "profile/tables/merged_histogram.h"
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

class RowBuilder {
 public:
  RowBuilder(const Query& query, MergedHistogram merged, Profile& profile)
      : query_(query),
        merged_(std::move(merged)),
        profile_(profile),
        homes_(merged_.totals.size()),
        first_rows_(merged_.symbols.codes.size()) {
    for (Table& table : profile.tables) {
      for (uint32_t member = 0; member < table.events.size(); ++member) {
        homes_[table.events[member]] = {&table, member};
        table.totals[member] = merged_.totals[table.events[member]].weight;
        table.samples += merged_.totals[table.events[member]].samples;
      }
    }
  }

  void build() {
    if (profile_.tables.size() == 1) profile_.tables.front().rows.reserve(2 * first_rows_.size());
    size_t entries = 0, lines = 0;
    for (const MergedHistogram::Part& part : merged_.parts) {
      for_each_entry(part, [&](const MergedKey& key, const Weight& weight) {
        add_to_rows(key, weight);
        ++entries;
        lines += stack_.size();
      });
    }
    if (!query_.graphs) return;
    profile_.paths.reserve(entries);
    profile_.stacks.reserve(entries, lines);
    for (; !merged_.parts.empty(); merged_.parts.pop_back()) {
      kept_stacks_.assign(merged_.parts.back().stacks.size(), not_kept);
      for_each_entry(merged_.parts.back(), std::bind_front(&RowBuilder::add_to_graphs, this));
    }
  }

 private:
  struct Home {
    Table* table = nullptr;
    uint32_t member = 0;
  };
  struct RowSlot {
    uint64_t owner = 0;  // Its table and context.
    uint32_t index = 0;
    uint32_t last_visit = 0;  // 0 while there is no such row.
  };
  static constexpr uint32_t not_kept = UINT32_MAX;
  static constexpr size_t ahead = 8;

  // Calls `visit(key, weight)`, with the entry's lines in stack_.
  template <typename Visit>
  void for_each_entry(const MergedHistogram::Part& part, Visit visit) {
    for (size_t i = 0; i < part.entries.size(); ++i) {
      if (i + 2 * ahead < part.entries.size()) prefetch_rows(part, i);
      const auto& [key, weight] = part.entries[i];
      if (!homes_[key.event].table) continue;
      stack_.clear();
      for (const uint32_t symbolized : part.stacks[key.stack]) {
        for (const StackLine line : merged_.symbols.symbolized_frames[symbolized]) stack_.push_back(line);
      }
      if (query_.from_root) std::ranges::reverse(stack_);
      visit(key, weight);
    }
  }

  // Of the sampled code of later entries: first its slot, and nearer by the row that the slot leads to.
  void prefetch_rows(const MergedHistogram::Part& part, size_t current) const {
    const MergedKey &far = part.entries[current + 2 * ahead].first, &near = part.entries[current + ahead].first;
    prefetch(&first_rows_[far.code]);
    merged_.symbols.codes.prefetch_bounds(far.code);
    part.stacks.prefetch_bounds(far.stack);
    merged_.symbols.codes.prefetch_items(near.code);
    part.stacks.prefetch_items(near.stack);
    if (const Table* table = homes_[near.event].table; table && first_rows_[near.code].index < table->rows.size())
      prefetch_whole(&table->rows[first_rows_[near.code].index]);
  }

  // Calls `visit(row, start)` for the sampled code's row, which shows the whole stack, and then for each other row that
  // the stack passes through, which shows it from the first time that it does so.
  template <typename Visit>
  void for_each_row(const MergedKey& key, Visit visit) {
    Table& table = *homes_[key.event].table;
    const uint64_t owner = uint64_t{table.events.front()} << 32 | key.context;
    ++visit_;
    const auto enter = [&](uint32_t code, uint32_t start) {
      RowSlot* place = &first_rows_[code];
      if (place->owner != owner || place->last_visit == 0) [[unlikely]]
        place = &find_row(table, owner, key.context, code);
      if (std::exchange(place->last_visit, visit_) != visit_) visit(table.rows[place->index], start);
    };
    enter(key.code, 0);
    for (uint32_t i = 0; has_children_ && i < stack_.size(); ++i) enter(stack_[i].code, i);
  }

  RowSlot& find_row(Table& table, uint64_t owner, uint32_t context, uint32_t code) {
    RowSlot& place = first_rows_[code].last_visit == 0 ? first_rows_[code] : other_rows_[{owner, code}];
    if (place.last_visit != 0) return place;
    place = {owner, static_cast<uint32_t>(table.rows.size())};
    Row& row = table.rows.emplace_back(Row{.measures = Measures(table.events.size())});
    auto context_cell = merged_.contexts[context].begin();
    auto code_cell = merged_.symbols.codes[code].begin();
    for (const SortKey& key : query_.layout.keys) row.cells.push_back(key.code ? *code_cell++ : *context_cell++);
    return place;
  }

  void add_to_rows(const MergedKey& key, const Weight& weight) {
    const uint32_t member = homes_[key.event].member;
    const uint32_t depth = member == 0 ? stack_.size() : 0;
    bool is_sampled_row = true;
    for_each_row(key, [&](Row& row, uint32_t start) {
      Measure& measure = row.measures[member];
      measure.with_children += weight;
      if (start < depth) row.depth = std::max(row.depth, depth - start);
      if (!std::exchange(is_sampled_row, false)) return;
      measure.self += weight;
      if (perfdata::CpuMode(key.mode) == perfdata::CpuMode::kernel) measure.kernel_period += weight.period;
      if (perfdata::CpuMode(key.mode) == perfdata::CpuMode::user) measure.user_period += weight.period;
    });
  }

  // Once the rows have their weights, since most are too small to have a graph.
  void add_to_graphs(const MergedKey& key, const Weight& weight) {
    if (homes_[key.event].member != 0 || stack_.empty()) return;
    const auto total = static_cast<double>(merged_.totals[key.event].weight.period);
    const auto least = static_cast<uint64_t>(total * min_graph_share_);
    const auto path = static_cast<uint32_t>(profile_.paths.size());
    for_each_row(key, [&](Row& row, uint32_t start) {
      if (row.measures.front().with_children.period < least) return;
      if (profile_.paths.size() == path) profile_.paths.push_back({keep_stack(key.stack), weight});
      if (row.graph == Row::no_graph) {
        row.graph = profile_.graphs.size();
        profile_.graphs.emplace_back();
      }
      profile_.graphs[row.graph].push_back({path, start});
    });
  }

  uint32_t keep_stack(uint32_t id_in_part) {
    uint32_t& kept = kept_stacks_[id_in_part];
    if (kept != not_kept) return kept;
    for (const StackLine line : stack_) profile_.stacks.add_item(line.label);
    return kept = profile_.stacks.end_run();
  }

  const Query& query_;
  const bool has_children_ = query_.layout.has_children();
  const double min_graph_share_ = query_.layout.has_tallies() ? 0 : query_.min_graph_share;  // They join small rows.
  MergedHistogram merged_;
  Profile& profile_;
  std::vector<Home> homes_;          // By event.
  std::vector<RowSlot> first_rows_;  // By code, most of which have just one row.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, RowSlot> other_rows_;
  uint32_t visit_ = 0;
  std::vector<StackLine> stack_;
  std::vector<uint32_t> kept_stacks_;  // For each stack of the current part, its number in the profile.
};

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
  RowBuilder(query, std::move(merged), profile).build();
  sum_tallies(profile, query.layout);
  for (Table& table : profile.tables) {
    table.is_wall_time = query.adds_up_wall_time;
    if (!query.symbol_part.empty()) drop_other_symbols(table, profile, query);
    sort_rows(table.rows, query);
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
