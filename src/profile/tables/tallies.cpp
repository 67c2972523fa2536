#include "profile/tables/tallies.h"

#include "profile/keys/cell_set.h"

namespace sonde::profile {
namespace {

class TalliedColumn {
 public:
  TalliedColumn(size_t key, const Tally& tally) : key_(key), tally_(tally) {}

  // `row` is to become part of the table's row at `place`.
  void add(const Row& row, size_t place, const Profile& profile) {
    sums_.resize(std::max(sums_.size(), (place + 1) * tally_.size));
    const auto value = static_cast<uint64_t>(profile.cells[key_][row.cells[key_]].rank);
    for (const Measure& measure : row.measures)
      tally_.add(value, measure.self.period, measure.self.samples, sums_of(place));
  }

  void end_table(Table& table) {
    std::vector<uint64_t> all(tally_.size);
    for (size_t i = 0; i < sums_.size(); ++i) all[i % all.size()] += sums_[i];
    Tally::Whole whole{all, 0};
    for (const Weight& total : table.totals) whole.period += total.period;
    if (tally_.part_headings) table.part_headings[key_] = tally_.part_headings(whole);
    for (size_t place = 0; place < table.rows.size(); ++place)
      numbers_.push_back(cells_.add(numbers_.size(), [&](uint64_t) { return tally_.describe(sums_of(place), whole); }));
    sums_.clear();
  }

  void finish(Profile& profile) {
    profile.cells[key_] = cells_.finish(numbers_);
    auto number = numbers_.begin();
    for (Table& table : profile.tables) {
      for (Row& row : table.rows) row.cells[key_] = *number++;
    }
  }

  size_t key() const { return key_; }

 private:
  std::span<uint64_t> sums_of(size_t place) { return std::span(sums_).subspan(place * tally_.size, tally_.size); }

  size_t key_;
  const Tally& tally_;
  std::vector<uint64_t> sums_;  // Of the current table's rows.
  CellSet cells_;
  std::vector<uint32_t> numbers_;  // Of all rows.
};

void absorb_row(Row& row, const Row& other, Profile& profile) {
  for (size_t member = 0; member < row.measures.size(); ++member) row.measures[member] += other.measures[member];
  row.depth = std::max(row.depth, other.depth);
  if (other.graph == Row::no_graph) return;
  if (row.graph == Row::no_graph) return void(row.graph = other.graph);
  std::ranges::copy(std::exchange(profile.graphs[other.graph], {}), std::back_inserter(profile.graphs[row.graph]));
}

}  // namespace

void sum_tallies(Profile& profile, const Layout& layout) {
  std::vector<TalliedColumn> columns;
  for (size_t key = 0; key < layout.keys.size(); ++key) {
    if (const std::optional<Tally>& tally = layout.keys[key].tally) columns.emplace_back(key, *tally);
  }
  if (columns.empty()) return;
  for (Table& table : profile.tables) {
    absl::flat_hash_map<decltype(Row::cells), size_t> places;
    for (Row& row : std::exchange(table.rows, {})) {
      auto identity = row.cells;
      for (const TalliedColumn& column : columns) identity[column.key()] = 0;
      const auto [place, is_new] = places.try_emplace(identity, table.rows.size());
      for (TalliedColumn& column : columns) column.add(row, place->second, profile);
      if (is_new) {
        table.rows.push_back(std::move(row));
      } else {
        absorb_row(table.rows[place->second], row, profile);
      }
    }
    for (TalliedColumn& column : columns) column.end_table(table);
  }
  for (TalliedColumn& column : columns) column.finish(profile);
}

}  // namespace sonde::profile
