#include "analysis/build_profile.h"

#include "analysis/frame_steps.h"
#include "analysis/nameless.h"

namespace sonde::analysis {
namespace {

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

class ProfileBuilder {
 public:
  ProfileBuilder(const Query& query, resolve::Recording& recording) : query_(query), recording_(recording) {
    profile_.cells.resize(query.layout.keys.size());
    profile_.tables = empty_tables(recording.metadata(), query.grouping);
    homes_.resize(recording.metadata().events.size());
    for (Table& table : profile_.tables) {
      for (uint32_t i = 0; i < table.events.size(); ++i) homes_[table.events[i]] = {&table, i};
    }
  }

  Profile build(std::vector<Tally> tallies) {
    const std::vector<std::vector<uint32_t>> contexts = merge_contexts(tallies);
    steps_.emplace(tallies, query_, recording_, profile_);
    if (query_.graphs || std::ranges::any_of(query_.layout.keys, names_functions)) {
      profile_.nameless = find_nameless(tallies, recording_.frames());
    }
    for (; !tallies.empty(); tallies.pop_back()) merge(tallies.back(), contexts[tallies.size() - 1]);
    for (const auto& [kind, measure] : merged_) add_to_rows(kind, measure);
    for (Table& table : profile_.tables) finish(table);
    return std::move(profile_);
  }

 private:
  struct Home {
    Table* table = nullptr;
    uint32_t member = 0;
  };
  // A Tally::Kind, now in terms of cells and labels, so that those which look the same fall together.
  struct ShownKind {
    uint32_t event, context, code, steps;
    bool operator==(const ShownKind&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const ShownKind& kind) {
      return Hash::combine(std::move(hash), std::bit_cast<std::array<uint64_t, 2>>(kind));
    }
  };

  static bool names_functions(const SortKey& key) { return key.code && key.code->needs_function; }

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
      profile_.cells[key] = set.finish(query_.layout.keys[key].describe, recording_.pool());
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
    std::vector<uint64_t> run;
    for (const auto& [kind, weight] : tally.kinds) {
      const auto event = static_cast<uint32_t>(tally.contexts[kind.context][0]);
      if (!homes_[event].table) continue;
      const bool is_wanted = !query_.filter.selects_frames() || query_.filter.accepts(kind.sampled, frames);
      if (is_wanted || !query_.relative) total_of(event) += weight;
      if (!is_wanted) continue;
      if (query_.relative) homes_[event].table->samples += weight.samples;

      list_steps(tally, kind, run);
      Measure& measure =
          merged_[{event, contexts[kind.context], steps_->code_of(kind.sampled), step_runs_.intern(run)}];
      measure.self += weight;
      const perfdata::CpuMode mode = frames[kind.sampled].mode;
      if (mode == perfdata::CpuMode::kernel) measure.kernel_period += weight.period;
      if (mode == perfdata::CpuMode::user) measure.user_period += weight.period;
    }
  }

  void list_steps(const Tally& tally, const Tally::Kind& kind, std::vector<uint64_t>& run) const {
    run.clear();
    if (kind.callers == Tally::no_stack) return;
    const auto append = [&](resolve::FrameId frame) {
      for (const Step step : steps_->steps_of(frame)) run.push_back(std::bit_cast<uint64_t>(step));
    };
    append(kind.innermost);
    for (const resolve::FrameId frame : tally.stacks[kind.callers]) append(frame);
    if (query_.from_root) std::ranges::reverse(run);
  }

  Weight& total_of(uint32_t event) { return homes_[event].table->totals[homes_[event].member]; }

  // The sampled code's row shows the whole stack. Each other row that the stack passes through shows the rest of it,
  // from the first time that it does so.
  void add_to_rows(const ShownKind& kind, const Measure& measure) {
    const Home home = homes_[kind.event];
    const std::span<const uint64_t> run = step_runs_[kind.steps];
    const bool has_graph = query_.graphs && home.member == 0 && !run.empty();
    if (has_graph) {
      labels_.clear();
      for (const uint64_t step : run) labels_.push_back(std::bit_cast<Step>(step).label);
      profile_.paths.push_back({profile_.label_runs.intern(labels_), measure.self});
    }
    ++visit_;
    const auto add = [&](uint32_t code, uint32_t start) -> Measure* {
      Row* row = visit_row(*home.table, kind.context, code);
      if (!row) return nullptr;
      row->measures[home.member].with_children += measure.self;
      if (has_graph) {
        row->tails.push_back({static_cast<uint32_t>(profile_.paths.size() - 1), start});
        row->depth = std::max<uint32_t>(row->depth, run.size() - start);
      }
      return &row->measures[home.member];
    };
    *add(kind.code, 0) += measure;
    for (uint32_t i = 0; i < run.size() && query_.layout.has_children(); ++i) add(std::bit_cast<Step>(run[i]).code, i);
  }

  // Null if the current stack has been there already.
  Row* visit_row(Table& table, uint32_t context, uint32_t code) {
    const auto [found, is_new] =
        rows_.try_emplace({table.events.front(), uint64_t{context} << 32 | code}, table.rows.size(), 0);
    if (is_new) {
      Row& row = table.rows.emplace_back(Row{.measures = Measures(table.events.size())});
      auto context_cell = contexts_[context].begin();
      auto code_cell = steps_->codes[code].begin();
      for (const SortKey& key : query_.layout.keys) row.cells.push_back(key.code ? *code_cell++ : *context_cell++);
    }
    auto& [index, last_visit] = found->second;
    return std::exchange(last_visit, visit_) == visit_ ? nullptr : &table.rows[index];
  }

  void finish(Table& table) const {
    const Layout& layout = query_.layout;
    if (!query_.symbol_part.empty()) {
      const size_t key = layout.find_key("symbol").value();
      std::erase_if(table.rows, [&](const Row& row) {
        const Cell& cell = profile_.cells[key][row.cells[key]];
        return cell.is_unnamed || cell.text.find(query_.symbol_part) == std::string::npos;
      });
    }
    std::vector<Row*> order;
    order.reserve(table.rows.size());
    for (Row& row : table.rows) order.push_back(&row);
    std::ranges::sort(order, [&](const Row* a, const Row* b) {
      return compare_rows(a->measures, a->cells, b->measures, b->cells, layout) < 0;
    });
    if (query_.graphs && layout.order.front() == Column(Metric::children)) put_callers_first(order);
    std::vector<Row> sorted;
    sorted.reserve(order.size());
    for (Row* row : order) sorted.push_back(std::move(*row));
    table.rows = std::move(sorted);
  }

  // Rows of one command that tie are mostly one chain of calls. They trade places so as to read from caller to callee.
  void put_callers_first(std::vector<Row*>& order) const {
    const std::optional<size_t> comm = query_.layout.find_key("comm");
    const auto weight = [](const Row* row) { return row->measures[0].with_children.period; };
    const auto command = [&](const Row* row) { return comm ? row->cells[*comm] : 0; };
    const auto depth = [&](const Row* row) { return query_.from_root ? -int64_t{row->depth} : row->depth; };
    std::vector<Row**> places;
    std::vector<Row*> rows;
    for (auto first = order.begin(), last = first; first != order.end(); first = last) {
      last = std::find_if(first, order.end(), [&](const Row* row) { return weight(row) != weight(*first); });
      rows.assign(first, last);
      places.clear();
      for (Row*& place : std::span(first, last)) places.push_back(&place);
      std::ranges::stable_sort(places, {}, [&](Row** place) { return command(*place); });
      std::ranges::stable_sort(rows, {}, [&](const Row* row) { return std::pair(command(row), depth(row)); });
      for (size_t i = 0; i < rows.size(); ++i) *places[i] = rows[i];
    }
  }

  const Query& query_;
  resolve::Recording& recording_;
  Profile profile_;
  std::vector<Home> homes_;  // By event.
  std::optional<FrameSteps> steps_;
  RunInterner<uint32_t> contexts_;
  RunInterner<uint64_t> step_runs_;
  absl::flat_hash_map<ShownKind, Measure> merged_;
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, std::pair<uint32_t, uint32_t>> rows_;  // To index and last visit.
  uint32_t visit_ = 0;
  std::vector<uint32_t> labels_;
};

}  // namespace

Profile build_profile(std::vector<Tally> tallies, const Query& query, resolve::Recording& recording) {
  return ProfileBuilder(query, recording).build(std::move(tallies));
}

}  // namespace sonde::analysis
