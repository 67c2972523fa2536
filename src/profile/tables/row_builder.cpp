// Going through the stacks is the long part, and each worker does that for one part of the histogram.
// It gathers what it finds, and now and then adds that to the profile under a lock.
#include "profile/tables/row_builder.h"

#include <mutex>

#include "profile/tables/stack_sweep.h"

namespace sonde::profile {
namespace {

// What some entries of one event add to a row.
struct RowSum {
  static constexpr uint32_t unused = UINT32_MAX;

  RowKey key{.event = unused};
  uint32_t depth = 0;
  Measure measure;
};

// One part's paths, with numbers that count from the first of these.
struct GatheredPaths {
  std::vector<Path> paths;                             // Their stacks go by their numbers in the part.
  GrowingArray<std::pair<uint32_t, PathTails>> tails;  // With the graph that each belongs to.
  std::vector<uint32_t> kept_stacks;                   // For each stack of the part, its number in the profile.
  RunList<Label> new_stacks;                           // Those that the profile lacks so far,
  std::vector<uint32_t> new_numbers;                   // and their numbers in the part.
};

class RowTables {
 public:
  RowTables(const Query& query, const MergedHistogram& merged, Profile& profile)
      : query_(query),
        merged_(merged),
        profile_(profile),
        homes_(merged.totals.size()),
        first_rows_(merged.symbols.codes.size()),
        has_graph_(query.graphs ? first_rows_.size() : 0) {
    const double graph_share = query.layout.has_tallies() ? 0 : query.min_graph_share;  // They join small rows.
    for (Table& table : profile.tables) {
      for (uint32_t member = 0; member < table.events.size(); ++member) {
        const MergedHistogram::EventTotal& total = merged.totals[table.events[member]];
        homes_[table.events[member]] = {&table, member,
                                        static_cast<uint64_t>(static_cast<double>(total.weight.period) * graph_share)};
        table.totals[member] = total.weight;
        table.samples += total.samples;
      }
    }
    if (profile.tables.size() == 1) profile.tables.front().rows.reserve(2 * first_rows_.size());
  }

  bool shows(uint32_t event) const { return homes_[event].table != nullptr; }
  bool leads_table(uint32_t event) const { return shows(event) && homes_[event].member == 0; }

  void add(std::span<const RowSum> sums) {
    const std::lock_guard lock(mutex_);
    for (const RowSum& sum : sums) {
      prefetch(&first_rows_[sum.key.code]);
      merged_.symbols.codes.prefetch_bounds(sum.key.code);
    }
    for (const RowSum& sum : sums) {
      merged_.symbols.codes.prefetch_items(sum.key.code);
      const std::vector<Row>& rows = homes_[sum.key.event].table->rows;
      if (const uint32_t index = first_rows_[sum.key.code].index; index < rows.size()) prefetch_whole(&rows[index]);
    }
    for (const RowSum& sum : sums) add_sum(sum);
  }

  // The rest is for when all sums are in, as most rows are too small to have a graph.
  uint32_t graph_of(const RowKey& key) const {
    if (!has_graph_[key.code]) return Row::no_graph;
    const RowSlot& first = first_rows_[key.code];
    const uint64_t owner = owner_of(key);
    return homes_[key.event]
        .table->rows[first.owner == owner ? first.index : other_rows_.at({owner, key.code}).index]
        .graph;
  }

  void take_new_stacks(GatheredPaths& gathered) {
    const std::lock_guard lock(mutex_);
    for (uint32_t i = 0; i < gathered.new_numbers.size(); ++i)
      gathered.kept_stacks[gathered.new_numbers[i]] = profile_.stacks.add(gathered.new_stacks[i]);
    gathered.new_stacks.clear();
    gathered.new_numbers.clear();
  }

  void add(GatheredPaths gathered) {
    take_new_stacks(gathered);
    const std::lock_guard lock(mutex_);
    const auto first = static_cast<uint32_t>(profile_.paths.size());
    for (const Path& path : gathered.paths)
      profile_.paths.push_back({gathered.kept_stacks[path.stack], path.shared, path.weight});
    std::vector<size_t> counts(profile_.graphs.size());
    for (const auto& [graph, tails] : gathered.tails) ++counts[graph];
    for (size_t graph = 0; graph < counts.size(); ++graph)
      profile_.graphs[graph].reserve(profile_.graphs[graph].size() + counts[graph]);
    for (const auto& [graph, tails] : gathered.tails)
      profile_.graphs[graph].push_back({first + tails.first, tails.count, tails.start});
  }

 private:
  struct Home {
    Table* table = nullptr;
    uint32_t member = 0;
    uint64_t least_for_graph = 0;
  };
  struct RowSlot {
    static constexpr uint32_t no_row = UINT32_MAX;

    uint64_t owner = 0;  // Its table and context.
    uint32_t index = no_row;
  };

  uint64_t owner_of(const RowKey& key) const {
    return uint64_t{homes_[key.event].table->events.front()} << 32 | key.context;
  }

  void add_sum(const RowSum& sum) {
    const Home& home = homes_[sum.key.event];
    Row& row = find_row(*home.table, sum.key);
    row.measures[home.member] += sum.measure;
    if (home.member != 0) return;
    row.depth = std::max(row.depth, sum.depth);
    const bool is_large = row.measures.front().with_children.period >= home.least_for_graph;
    if (!query_.graphs || !is_large || row.depth == 0 || row.graph != Row::no_graph) return;
    row.graph = profile_.graphs.size();
    profile_.graphs.emplace_back();
    has_graph_[sum.key.code] = true;
  }

  Row& find_row(Table& table, const RowKey& key) {
    const uint64_t owner = owner_of(key);
    RowSlot& first = first_rows_[key.code];
    RowSlot& place = first.index == RowSlot::no_row || first.owner == owner ? first : other_rows_[{owner, key.code}];
    if (place.index != RowSlot::no_row) return table.rows[place.index];
    place = {owner, static_cast<uint32_t>(table.rows.size())};
    Row& row = table.rows.emplace_back(Row{.measures = Measures(table.events.size())});
    auto context_cell = merged_.contexts[key.context].begin();
    auto code_cell = merged_.symbols.codes[key.code].begin();
    for (const SortKey& each : query_.layout.keys) row.cells.push_back(each.code ? *code_cell++ : *context_cell++);
    return row;
  }

  const Query& query_;
  const MergedHistogram& merged_;
  Profile& profile_;
  std::mutex mutex_;
  std::vector<Home> homes_;          // By event.
  std::vector<RowSlot> first_rows_;  // By code, most of which have just one row.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, RowSlot> other_rows_;
  std::vector<bool> has_graph_;  // By code: whether any of its rows has one.
};

class PartWalker {
 public:
  PartWalker(const Query& query, const SymbolizedFrames& symbols, const MergedHistogram::Part& part, RowTables& tables)
      : query_(query), symbols_(symbols), part_(part), tables_(tables) {}

  void add_rows() {
    struct Note {
      Weight earlier;        // Of all entries before it.
      uint32_t deepest = 0;  // Of the stacks since.
    };
    constexpr size_t most_open = 4096;
    open_.resize(std::min(most_open, std::bit_ceil(part_.entries.size())));
    StackSweep<Note> sweep(query_, symbols_, part_);
    Weight so_far;
    const auto deepen = [&](uint32_t depth) {
      if (auto* last = sweep.last_passage()) last->note.deepest = std::max(last->note.deepest, depth);
    };
    const auto leave = [&](const auto& passage) {
      RowSum& sum = open_sum(passage.row);
      sum.measure.with_children += so_far - passage.note.earlier;
      sum.depth = std::max(sum.depth, passage.note.deepest - passage.start);
      deepen(passage.note.deepest);
    };
    for_each_entry([&](const MergedKey& key, const Weight& weight) {
      if (!tables_.shows(key.event)) return;
      sweep.move_to(key, leave, [&](auto& passage) { passage.note.earlier = so_far; });
      const auto depth = static_cast<uint32_t>(sweep.lines().size());
      deepen(depth);
      so_far += weight;
      RowSum& sum = open_sum({key.event, key.context, key.code});
      sum.depth = std::max(sum.depth, depth);
      sum.measure.self += weight;
      if (!sweep.passage_through(key.code)) sum.measure.with_children += weight;
      if (perfdata::CpuMode(key.mode) == perfdata::CpuMode::kernel) sum.measure.kernel_period += weight.period;
      if (perfdata::CpuMode(key.mode) == perfdata::CpuMode::user) sum.measure.user_period += weight.period;
    });
    sweep.leave_from(0, leave);
    for (const RowSum& sum : open_) close(sum);
    tables_.add(closed_);
  }

  // The sampled code's row shows the whole stack. Every other row shows it from where it first passes through there.
  void add_paths() {
    struct Note {
      uint32_t graph = Row::no_graph;
      uint32_t first = 0;  // The first path that the graph has not been given.
    };
    StackSweep<Note> sweep(query_, symbols_, part_);
    GatheredPaths gathered{.kept_stacks = std::vector(part_.stacks.size(), not_kept)};
    gathered.paths.reserve(part_.entries.size());
    const auto next_path = [&] { return static_cast<uint32_t>(gathered.paths.size()); };
    const auto give_tails = [&](const auto& passage) {
      if (const auto [graph, first] = passage.note; graph != Row::no_graph && first < next_path())
        gathered.tails.push_back({graph, {first, next_path() - first, passage.start}});
    };
    uint32_t graphs_passed = 0, shared = 0;
    std::vector<Label> last_labels;
    const auto leave = [&](const auto& passage) {
      give_tails(passage);
      graphs_passed -= passage.note.graph != Row::no_graph;
    };
    const auto enter = [&](auto& passage) {
      passage.note = {tables_.graph_of(passage.row), next_path()};
      graphs_passed += passage.note.graph != Row::no_graph;
    };
    for_each_entry([&](const MergedKey& key, const Weight& weight) {
      if (!tables_.leads_table(key.event)) return;
      shared = std::min(shared, sweep.move_to(key, leave, enter));
      const uint32_t own_graph = tables_.graph_of({key.event, key.context, key.code});
      if (sweep.lines().empty() || (own_graph == Row::no_graph && graphs_passed == 0)) return;
      if (auto* passage = sweep.passage_through(key.code)) {
        give_tails(*passage);
        passage->note.first = next_path() + 1;
      }
      if (own_graph != Row::no_graph) gathered.tails.push_back({own_graph, {next_path(), 1, 0}});
      gathered.paths.push_back({key.stack, take_labels(sweep.lines(), shared, last_labels), weight});
      shared = last_labels.size();
      keep_stack(key.stack, last_labels, gathered);
    });
    sweep.leave_from(0, leave);
    tables_.add(std::move(gathered));
  }

 private:
  static constexpr uint32_t not_kept = UINT32_MAX;

  template <typename Visit>
  void for_each_entry(Visit visit) const {
    constexpr size_t ahead = 4;
    const auto& entries = part_.entries;
    // A stack differs from the one before mostly at its ends.
    const auto for_both_ends = [&](size_t entry, auto fetch) {
      const std::span<const uint32_t> stack = part_.stacks[entries[entry].first.stack];
      if (stack.empty()) return;
      (symbols_.symbolized_frames.*fetch)(stack.front());
      (symbols_.symbolized_frames.*fetch)(stack.back());
    };
    for (size_t i = 0; i < entries.size(); ++i) {
      if (i + 4 * ahead < entries.size()) {
        part_.stacks.prefetch_bounds(entries[i + 4 * ahead].first.stack);
        part_.stacks.prefetch_items(entries[i + 3 * ahead].first.stack);
        for_both_ends(i + 2 * ahead, &RunList<StackLine>::prefetch_bounds);
        for_both_ends(i + ahead, &RunList<StackLine>::prefetch_items);
      }
      visit(entries[i].first, entries[i].second);
    }
  }

  // Returns how many of the labels stay. That is at least `shared`, and more where different rows look alike.
  static uint32_t take_labels(std::span<const StackLine> lines, uint32_t shared, std::vector<Label>& labels) {
    while (shared < std::min(lines.size(), labels.size()) && lines[shared].label == labels[shared]) ++shared;
    labels.resize(lines.size());
    std::ranges::transform(lines.subspan(shared), labels.begin() + shared, &StackLine::label);
    return shared;
  }

  void keep_stack(uint32_t number, std::span<const Label> labels, GatheredPaths& gathered) {
    constexpr size_t most_gathered = 256;
    if (gathered.kept_stacks[number] != not_kept) return;
    gathered.kept_stacks[number] = 0;  // Until the profile gives it a number.
    gathered.new_stacks.add(labels);
    gathered.new_numbers.push_back(number);
    if (gathered.new_numbers.size() == most_gathered) tables_.take_new_stacks(gathered);
  }

  RowSum& open_sum(const RowKey& key) {
    constexpr uint32_t context_stride = 1021, event_stride = 2039;
    RowSum& sum = open_[(key.code + key.context * context_stride + key.event * event_stride) & (open_.size() - 1)];
    if (sum.key != key) [[unlikely]] {
      close(sum);
      sum = {key};
    }
    return sum;
  }

  void close(const RowSum& sum) {
    constexpr size_t most_closed = 256;
    if (sum.key.event != RowSum::unused) closed_.push_back(sum);
    if (closed_.size() < most_closed) return;
    tables_.add(closed_);
    closed_.clear();
  }

  const Query& query_;
  const SymbolizedFrames& symbols_;
  const MergedHistogram::Part& part_;
  RowTables& tables_;
  std::vector<RowSum> open_;  // Most lines belong to a few rows, which so stay here to the end.
  std::vector<RowSum> closed_;
};

}  // namespace

void build_rows(MergedHistogram merged, const Query& query, WorkerPool& pool, Profile& profile) {
  RowTables tables(query, merged, profile);
  const auto walker_of = [&](size_t part) { return PartWalker(query, merged.symbols, merged.parts[part], tables); };
  std::atomic<size_t> entries = 0;
  pool.for_each(merged.parts.size(), [&](size_t part, size_t) {
    entries += merged.parts[part].entries.size();
    if (query.layout.has_children()) sort_by_stack(merged.parts[part], query.from_root);
    walker_of(part).add_rows();
  });
  if (!query.graphs) return;
  profile.paths.reserve(entries);
  pool.for_each(merged.parts.size(), [&](size_t part, size_t) {
    walker_of(part).add_paths();
    merged.parts[part] = {};
  });
}

}  // namespace sonde::profile
