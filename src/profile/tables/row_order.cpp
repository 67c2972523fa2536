#include "profile/tables/row_order.h"

#include "profile/keys/parallel_sort.h"
#include "profile/keys/permute.h"

namespace sonde::profile {
namespace {

// A row's values, packed in the order of sorting into as many bits as they need. They nearly always fit.
struct PackedRow {
  uint64_t high = 0;
  uint64_t low = 0;
  uint32_t index = 0;

  void append(uint64_t value, int bits) {
    const __uint128_t packed = (__uint128_t{high} << 64 | low) << bits | value;
    high = packed >> 64;
    low = packed;
  }
};

std::vector<PackedRow> pack_rows(const std::vector<Row>& rows, const Layout& layout, WorkerPool& pool) {
  struct Part {
    Column column;
    size_t member;
    uint64_t all_bits = 0;  // Of every row's value.

    uint64_t of(const Row& row) const {
      const size_t* key = std::get_if<size_t>(&column);
      return key ? row.cells[*key] : row.measures[member].get(std::get<Metric>(column));
    }
  };
  std::vector<Part> parts;
  for (const Column& column : layout.order) {
    const size_t members = std::holds_alternative<Metric>(column) ? rows.front().measures.size() : 1;
    for (size_t member = 0; member < members; ++member) parts.push_back({column, layout.member_at(member, members)});
  }
  for (const Row& row : rows) {
    for (Part& part : parts) part.all_bits |= part.of(row);
  }
  int used = 0;
  parts.erase(
      std::ranges::find_if(parts, [&](const Part& part) { return (used += std::bit_width(part.all_bits)) > 128; }),
      parts.end());

  std::vector<PackedRow> packed(rows.size());
  pool.for_each_of(packed.size(), [&](size_t i) {
    packed[i].index = i;
    for (const Part& part : parts) {
      const uint64_t value = part.of(rows[i]);
      packed[i].append(std::holds_alternative<Metric>(part.column) ? part.all_bits - value : value,
                       std::bit_width(part.all_bits));
    }
  });
  return packed;
}

// Rows of one command that tie are mostly one chain of calls. They trade places so as to read from caller to callee.
void put_callers_first(const std::vector<Row>& rows, std::vector<uint32_t>& order, const Query& query) {
  struct Tied {
    uint64_t weight;
    uint32_t command;
    uint32_t depth;
    uint32_t place;
    uint32_t row;
  };
  const std::optional<size_t> comm = query.layout.find_key("comm");
  std::vector<Tied> tied(rows.size());
  for (uint32_t place = 0; place < order.size(); ++place) tied[order[place]].place = place;
  for (uint32_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    tied[i] = {row.measures[0].with_children.period, comm ? row.cells[*comm] : 0,
               query.from_root ? ~row.depth : row.depth, tied[i].place, i};
  }
  permute(tied, order);

  std::vector<uint32_t> places;
  for (auto first = tied.begin(), last = first; first != tied.end(); first = last) {
    last = std::find_if(first, tied.end(), [&](const Tied& row) { return row.weight != first->weight; });
    if (!std::ranges::is_sorted(first, last, {}, &Tied::command))
      std::ranges::stable_sort(first, last, {}, &Tied::command);
    places.clear();
    std::ranges::transform(first, last, std::back_inserter(places), &Tied::place);
    std::ranges::stable_sort(first, last, {}, [](const Tied& row) { return uint64_t{row.command} << 32 | row.depth; });
    for (size_t i = 0; i < places.size(); ++i) order[places[i]] = first[i].row;
  }
}

}  // namespace

int compare_rows(const Measures& a, std::span<const uint32_t> a_cells, const Measures& b,
                 std::span<const uint32_t> b_cells, const Layout& layout) {
  for (const Column& column : layout.order) {
    if (const size_t* key = std::get_if<size_t>(&column)) {
      if (*key < a_cells.size() && a_cells[*key] != b_cells[*key]) return a_cells[*key] < b_cells[*key] ? -1 : 1;
      continue;
    }
    for (size_t place = 0; place < a.size(); ++place) {
      const size_t i = layout.member_at(place, a.size());
      const uint64_t first = a[i].get(std::get<Metric>(column)), second = b[i].get(std::get<Metric>(column));
      if (first != second) return first > second ? -1 : 1;
    }
  }
  return 0;
}

void sort_rows(std::vector<Row>& rows, const Query& query, WorkerPool& pool) {
  if (rows.empty()) return;
  std::vector<PackedRow> packed = pack_rows(rows, query.layout, pool);
  parallel_sort(pool, std::span(packed), [&](const PackedRow& a, const PackedRow& b) {
    if (a.high != b.high) return a.high < b.high;
    if (a.low != b.low) return a.low < b.low;
    const Row &first = rows[a.index], &second = rows[b.index];
    return compare_rows(first.measures, first.cells, second.measures, second.cells, query.layout) < 0;
  });
  std::vector<uint32_t> order(rows.size());
  std::ranges::transform(std::exchange(packed, {}), order.begin(), &PackedRow::index);
  if (query.graphs && query.layout.order.front() == Column(Metric::children) && query.layout.leading_member == 0)
    put_callers_first(rows, order, query);
  permute(rows, std::move(order));
}

}  // namespace sonde::profile
