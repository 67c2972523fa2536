#include "profile/tables/hierarchy.h"

#include "profile/tables/row_order.h"

namespace sonde::profile {
namespace {

std::vector<HierarchyNode> nest(std::span<const Row*> rows, std::span<const size_t> keys, const Layout& layout) {
  std::vector<HierarchyNode> nodes;
  if (keys.empty()) return nodes;
  const auto cell = [key = keys.front()](const Row* row) { return row->cells[key]; };
  std::ranges::stable_sort(rows, {}, cell);
  for (auto first = rows.begin(), last = first; first != rows.end(); first = last) {
    Measures sum((*first)->measures.size());
    for (; last != rows.end() && cell(*last) == cell(*first); ++last) {
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += (*last)->measures[i];
    }
    nodes.push_back({*first, std::move(sum), nest({first, last}, keys.subspan(1), layout)});
  }
  // They are in the order of their cells now, which settles ties.
  std::ranges::stable_sort(nodes, [&](const HierarchyNode& a, const HierarchyNode& b) {
    return compare_rows(a.measures, {}, b.measures, {}, layout) < 0;
  });
  return nodes;
}

}  // namespace

std::vector<HierarchyNode> build_hierarchy(const Table& table, std::span<const size_t> keys, const Layout& layout) {
  std::vector<const Row*> rows;
  rows.reserve(table.rows.size());
  for (const Row& row : table.rows) rows.push_back(&row);
  return nest(rows, keys, layout);
}

}  // namespace sonde::profile
