// Going through every line of every stack is the long part, and each worker does that for one part of the histogram.
// It gathers what it finds, and now and then adds that to the profile under a lock.
#include "profile/tables/row_builder.h"

#include <mutex>

namespace sonde::profile {
namespace {

template <typename T>
struct Reversed {
  std::span<T> items;

  auto begin() const { return items.rbegin(); }
  auto end() const { return items.rend(); }
};

struct RowKey {
  uint32_t event = 0;
  uint32_t context = 0;
  uint32_t code = 0;

  bool operator==(const RowKey&) const = default;
};

// What some entries of one event add to a row.
struct RowSum {
  static constexpr uint32_t unused = UINT32_MAX;

  RowKey key{.event = unused};
  uint32_t depth = 0;
  Measure measure;
};

// The paths of some entries, with numbers that count from the first of these.
struct GatheredPaths {
  std::vector<Path> paths;                           // Their stacks go by their numbers in the part.
  RunList<Label> stacks;                             // One for each path. It is empty if the profile has it already.
  std::vector<std::pair<uint32_t, PathTail>> tails;  // With the graph that each belongs to.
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

  // `kept_stacks` has, for each stack of the part, its number in the profile.
  void add(const GatheredPaths& gathered, std::span<uint32_t> kept_stacks) {
    const std::lock_guard lock(mutex_);
    const auto first = static_cast<uint32_t>(profile_.paths.size());
    for (uint32_t i = 0; i < gathered.paths.size(); ++i) {
      uint32_t& kept = kept_stacks[gathered.paths[i].stack];
      if (kept == not_kept) kept = profile_.stacks.add(gathered.stacks[i]);
      profile_.paths.push_back({kept, gathered.paths[i].weight});
    }
    for (const auto& [graph, tail] : gathered.tails) profile_.graphs[graph].push_back({first + tail.path, tail.start});
  }

  static constexpr uint32_t not_kept = UINT32_MAX;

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
      : query_(query),
        symbols_(symbols),
        part_(part),
        tables_(tables),
        last_visits_(has_children_ ? symbols.codes.size() : 0) {}

  // Returns the number of lines in all its stacks.
  size_t add_rows() {
    constexpr size_t most_open = 4096;
    open_.resize(std::min(most_open, std::bit_ceil(part_.entries.size())));
    size_t lines = 0;
    for_each_entry([&](const MergedKey& key, const Weight& weight) {
      if (!tables_.shows(key.event)) return;
      const uint32_t depth = depth_of(key);
      lines += depth;
      Measure& sampled = open_sum({key.event, key.context, key.code}).measure;
      sampled.self += weight;
      if (perfdata::CpuMode(key.mode) == perfdata::CpuMode::kernel) sampled.kernel_period += weight.period;
      if (perfdata::CpuMode(key.mode) == perfdata::CpuMode::user) sampled.user_period += weight.period;
      for_each_row(key, [&](const RowKey& row, uint32_t start) {
        RowSum& sum = open_sum(row);
        sum.measure.with_children += weight;
        sum.depth = std::max(sum.depth, depth - start);
      });
    });
    for (const RowSum& sum : open_) close(sum);
    tables_.add(closed_);
    return lines;
  }

  void add_paths() {
    constexpr size_t most_gathered = 256;
    std::vector<uint32_t> kept_stacks(part_.stacks.size(), RowTables::not_kept);
    GatheredPaths gathered;
    for_each_entry([&](const MergedKey& key, const Weight& weight) {
      if (!tables_.leads_table(key.event) || depth_of(key) == 0) return;
      const size_t earlier_tails = gathered.tails.size();
      for_each_row(key, [&](const RowKey& row, uint32_t start) {
        if (const uint32_t graph = tables_.graph_of(row); graph != Row::no_graph)
          gathered.tails.emplace_back() = {graph, {static_cast<uint32_t>(gathered.paths.size()), start}};
      });
      if (gathered.tails.size() == earlier_tails) return;
      gathered.paths.push_back({key.stack, weight});
      if (kept_stacks[key.stack] == RowTables::not_kept)
        for_each_line(key, [&](StackLine line) { gathered.stacks.add_item(line.label); });
      gathered.stacks.end_run();
      if (gathered.paths.size() < most_gathered) return;
      tables_.add(gathered, kept_stacks);
      gathered.paths.clear();
      gathered.stacks.clear();
      gathered.tails.clear();
    });
    tables_.add(gathered, kept_stacks);
  }

 private:
  template <typename Visit>
  void for_each_entry(Visit visit) const {
    constexpr size_t ahead = 8;
    const auto& entries = part_.entries;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (i + 2 * ahead < entries.size()) {
        part_.stacks.prefetch_bounds(entries[i + 2 * ahead].first.stack);
        part_.stacks.prefetch_items(entries[i + ahead].first.stack);
      }
      visit(entries[i].first, entries[i].second);
    }
  }

  uint32_t depth_of(const MergedKey& key) const {
    uint32_t depth = 0;
    for (const uint32_t frame : part_.stacks[key.stack]) depth += symbols_.symbolized_frames[frame].size();
    return depth;
  }

  // In the order in which graphs show them.
  template <typename Visit>
  void for_each_line(const MergedKey& key, Visit visit) const {
    const auto in_order = [&](auto order) {
      for (const uint32_t frame : order(part_.stacks[key.stack])) {
        for (const StackLine line : order(symbols_.symbolized_frames[frame])) visit(line);
      }
    };
    if (query_.from_root)
      return in_order([](auto items) { return Reversed<typename decltype(items)::element_type>{items}; });
    in_order([](auto items) { return items; });
  }

  // Calls `visit(row, start)` for the sampled code's row, which shows the whole stack, and then for each other row that
  // the stack passes through, which shows it from the first time that it does so.
  template <typename Visit>
  void for_each_row(const MergedKey& key, Visit visit) {
    visit({key.event, key.context, key.code}, 0);
    if (!has_children_) return;
    const uint32_t this_visit = last_visits_[key.code] = ++visits_;
    uint32_t start = 0;
    for_each_line(key, [&](StackLine line) {
      if (std::exchange(last_visits_[line.code], this_visit) != this_visit)
        visit({key.event, key.context, line.code}, start);
      ++start;
    });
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
  const bool has_children_ = query_.layout.has_children();
  std::vector<uint32_t> last_visits_;  // By code.
  uint32_t visits_ = 0;
  std::vector<RowSum> open_;  // Most lines belong to a few rows, which so stay here to the end.
  std::vector<RowSum> closed_;
};

}  // namespace

void build_rows(MergedHistogram merged, const Query& query, WorkerPool& pool, Profile& profile) {
  RowTables tables(query, merged, profile);
  const auto walker_of = [&](size_t part) { return PartWalker(query, merged.symbols, merged.parts[part], tables); };
  std::atomic<size_t> entries = 0, lines = 0;
  pool.for_each(merged.parts.size(), [&](size_t part, size_t) {
    entries += merged.parts[part].entries.size();
    lines += walker_of(part).add_rows();
  });
  if (!query.graphs) return;
  profile.paths.reserve(entries);
  profile.stacks.reserve(entries, lines);
  pool.for_each(merged.parts.size(), [&](size_t part, size_t) {
    walker_of(part).add_paths();
    merged.parts[part] = {};
  });
}

}  // namespace sonde::profile
