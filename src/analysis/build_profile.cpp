#include "analysis/build_profile.h"

#include "analysis/frame_steps.h"
#include "analysis/row_order.h"

namespace sonde::analysis {

std::vector<Table> empty_tables(const perfdata::Metadata& metadata, Query::Grouping grouping) {
  std::vector<Table> tables;
  const bool all_in_one = grouping == Query::Grouping::all && metadata.groups.empty();
  auto group = grouping == Query::Grouping::none ? metadata.groups.end() : metadata.groups.begin();
  for (uint32_t event = 0, group_end = 0; event < metadata.events.size(); ++event) {
    if (tables.empty() || (event >= group_end && !all_in_one)) tables.emplace_back();
    if (group != metadata.groups.end() && group->leader == event) {
      if (group->size > 1) tables.back().group_name = group->name == "{anon_group}" ? "anon group" : group->name;
      group_end = event + (group++)->size;
    }
    if (!tables.back().events.empty() && metadata.events[event].attr.is_dummy()) continue;
    tables.back().events.push_back(event);
    tables.back().totals.emplace_back();
  }
  return tables;
}

namespace {

class ProfileBuilder {
 public:
  ProfileBuilder(const Query& query, resolve::Recording& recording) : query_(query), recording_(recording) {
    profile_.cells.resize(query.layout.keys.size());
    profile_.tables = empty_tables(recording.metadata(), query.grouping);
    homes_.resize(recording.metadata().events.size());
    for (Table& table : profile_.tables) {
      table.is_wall_time = query.adds_up_wall_time;
      for (uint32_t i = 0; i < table.events.size(); ++i) homes_[table.events[i]] = {&table, i};
    }
  }

  Profile build(std::vector<Tally> tallies) {
    const std::vector<std::vector<uint32_t>> contexts = merge_contexts(tallies);
    steps_.emplace(tallies, query_, recording_, profile_);
    for (; !tallies.empty(); tallies.pop_back()) merge(tallies.back(), contexts[tallies.size() - 1]);

    first_rows_.resize(steps_->codes.size());
    if (profile_.tables.size() == 1) profile_.tables.front().rows.reserve(2 * first_rows_.size());
    for (const auto& [kind, weight] : merged_.entries()) add_to_rows(kind, weight);
    if (query_.graphs) {
      for (const auto& [kind, weight] : merged_.entries()) add_to_graphs(kind, weight);
    }
    merged_ = {};
    steps_.reset();
    for (Table& table : profile_.tables) {
      if (!query_.symbol_part.empty()) drop_other_symbols(table);
      sort_rows(table.rows, query_);
    }
    return std::move(profile_);
  }

 private:
  struct Home {
    Table* table = nullptr;
    uint32_t member = 0;
  };
  // A Tally::Kind, now in terms of cells and labels, so that those which look the same fall together.
  struct ShownKind {
    uint32_t event, context, code, stack;
    perfdata::CpuMode mode;

    bool operator==(const ShownKind&) const = default;
    uint32_t hash() const { return hash_words(uint64_t{event} << 32 | context, uint64_t{code} << 32 | stack); }
  };
  struct RowPlace {
    uint64_t owner = 0;  // Its table and context.
    uint32_t index = 0;
    uint32_t last_visit = 0;  // 0 while there is no such row.
  };

  // For each tally and each of its contexts, the id in contexts_ of that context's cells.
  std::vector<std::vector<uint32_t>> merge_contexts(std::span<const Tally> tallies) {
    std::vector<std::vector<uint32_t>> cells(tallies.size());  // By tally; by key, then context.
    size_t slot = 0;
    for (size_t key = 0; key < query_.layout.keys.size(); ++key) {
      if (query_.layout.keys[key].code) continue;
      ++slot;
      CellSet set;
      for (size_t t = 0; t < tallies.size(); ++t) {
        for (uint32_t i = 0; i < tallies[t].contexts.size(); ++i)
          cells[t].push_back(set.add(tallies[t].contexts[i][slot]));
      }
      set.describe(query_.layout.keys[key].describe, recording_.pool());
      profile_.cells[key] = set.take_cells();
      for (size_t t = 0; t < tallies.size(); ++t) {
        for (uint32_t& cell : std::span(cells[t]).last(tallies[t].contexts.size())) cell = set[cell];
      }
    }
    std::vector<std::vector<uint32_t>> ids(tallies.size());
    std::vector<uint32_t> run(slot);
    for (size_t t = 0; t < tallies.size(); ++t) {
      const size_t count = tallies[t].contexts.size();
      for (size_t i = 0; i < count; ++i) {
        for (size_t key = 0; key < slot; ++key) run[key] = cells[t][key * count + i];
        ids[t].push_back(contexts_.intern(run));
      }
    }
    return ids;
  }

  void merge(const Tally& tally, std::span<const uint32_t> contexts) {
    for (uint32_t event = 0; event < homes_.size(); ++event) {
      if (!homes_[event].table || query_.relative) continue;
      homes_[event].table->samples += tally.events[event].samples;
      total_of(event) += tally.events[event].filtered_out;
    }
    const resolve::FrameTable& frames = recording_.frames();
    const bool splits_modes = query_.layout.has(Metric::kernel) || query_.layout.has(Metric::user);
    std::vector<Step> stack;
    for (const auto& [kind, weight] : tally.kinds.entries()) {
      const auto event = static_cast<uint32_t>(tally.contexts[kind.context][0]);
      if (!homes_[event].table) continue;
      const bool is_wanted = !query_.filter.selects_frames() || query_.filter.accepts(kind.sampled, frames);
      if (is_wanted || !query_.relative) total_of(event) += weight;
      if (!is_wanted) continue;
      if (query_.relative) homes_[event].table->samples += weight.samples;

      list_steps(tally, kind, stack);
      const perfdata::CpuMode mode = splits_modes ? frames[kind.sampled].mode : perfdata::CpuMode::unknown;
      merged_[{event, contexts[kind.context], steps_->code_of(kind.sampled), profile_.stacks.intern(stack), mode}] +=
          weight;
    }
  }

  void list_steps(const Tally& tally, const Tally::Kind& kind, std::vector<Step>& stack) const {
    stack.clear();
    if (kind.callers == Tally::no_stack) return;
    const auto append = [&](resolve::FrameId frame) {
      for (const Step step : steps_->steps_of(frame)) stack.push_back(step);
    };
    append(kind.innermost);
    for (const resolve::FrameId frame : tally.stacks[kind.callers]) append(frame);
    if (query_.from_root) std::ranges::reverse(stack);
  }

  Weight& total_of(uint32_t event) { return homes_[event].table->totals[homes_[event].member]; }

  // Calls `visit(row, start)` for the sampled code's row, which shows the whole stack, and then for each other row that
  // the stack passes through, which shows it from the first time that it does so.
  template <typename Visit>
  void for_each_row(const ShownKind& kind, Visit visit) {
    Table& table = *homes_[kind.event].table;
    const std::span<const Step> stack = profile_.stacks[kind.stack];
    ++visit_;
    visit(*enter_row(table, kind.context, kind.code), 0);
    for (uint32_t i = 0; has_children_ && i < stack.size(); ++i) {
      if (Row* row = enter_row(table, kind.context, stack[i].code)) visit(*row, i);
    }
  }

  // Null if the current stack has been there already.
  Row* enter_row(Table& table, uint32_t context, uint32_t code) {
    const uint64_t owner = uint64_t{table.events.front()} << 32 | context;
    RowPlace* place = &first_rows_[code];
    if (place->last_visit != 0 && place->owner != owner) place = &other_rows_[{owner, code}];
    if (place->last_visit == 0) {
      *place = {owner, static_cast<uint32_t>(table.rows.size())};
      Row& row = table.rows.emplace_back(Row{.measures = Measures(table.events.size())});
      auto context_cell = contexts_[context].begin();
      auto code_cell = steps_->codes[code].begin();
      for (const SortKey& key : query_.layout.keys) row.cells.push_back(key.code ? *code_cell++ : *context_cell++);
    }
    return std::exchange(place->last_visit, visit_) == visit_ ? nullptr : &table.rows[place->index];
  }

  void add_to_rows(const ShownKind& kind, const Weight& weight) {
    const uint32_t member = homes_[kind.event].member;
    const uint32_t depth = member == 0 ? profile_.stacks[kind.stack].size() : 0;
    bool is_sampled_row = true;
    for_each_row(kind, [&](Row& row, uint32_t start) {
      Measure& measure = row.measures[member];
      measure.with_children += weight;
      if (start < depth) row.depth = std::max(row.depth, depth - start);
      if (!std::exchange(is_sampled_row, false)) return;
      measure.self += weight;
      if (kind.mode == perfdata::CpuMode::kernel) measure.kernel_period += weight.period;
      if (kind.mode == perfdata::CpuMode::user) measure.user_period += weight.period;
    });
  }

  // Once the rows have their weights, since most are too small to have a graph.
  void add_to_graphs(const ShownKind& kind, const Weight& weight) {
    if (homes_[kind.event].member != 0 || profile_.stacks[kind.stack].empty()) return;
    const auto least =
        static_cast<uint64_t>(static_cast<double>(total_of(kind.event).period) * query_.least_graph_share);
    const auto path = static_cast<uint32_t>(profile_.paths.size());
    for_each_row(kind, [&](Row& row, uint32_t start) {
      if (row.measures.front().with_children.period < least) return;
      if (profile_.paths.size() == path) profile_.paths.push_back({kind.stack, weight});
      if (row.graph == Row::no_graph) {
        row.graph = profile_.graphs.size();
        profile_.graphs.emplace_back();
      }
      profile_.graphs[row.graph].push_back({path, start});
    });
  }

  void drop_other_symbols(Table& table) const {
    const size_t key = query_.layout.find_key("symbol").value();
    std::erase_if(table.rows, [&](const Row& row) {
      return profile_.cells[key][row.cells[key]].text.find(query_.symbol_part) == std::string::npos;
    });
  }

  const Query& query_;
  resolve::Recording& recording_;
  const bool has_children_ = query_.layout.has_children();
  Profile profile_;
  std::vector<Home> homes_;  // By event.
  std::optional<FrameSteps> steps_;
  RunInterner<uint32_t> contexts_;
  DenseMap<ShownKind, Weight> merged_;
  std::vector<RowPlace> first_rows_;  // By code, most of which have just one row.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, RowPlace> other_rows_;
  uint32_t visit_ = 0;
};

}  // namespace

Profile build_profile(std::vector<Tally> tallies, const Query& query, resolve::Recording& recording) {
  return ProfileBuilder(query, recording).build(std::move(tallies));
}

}  // namespace sonde::analysis
