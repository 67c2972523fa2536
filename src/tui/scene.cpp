#include "tui/scene.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tui/canvas.h"
#include "tui/short_names.h"

namespace sonde::tui {

size_t RootedStack::shared_depth(const RootedStack& other) const {
  const size_t most = std::min(size(), other.size());
  size_t depth = 0;
  while (depth < most && (*this)[depth] == other[depth]) ++depth;
  return depth;
}

const std::vector<uint32_t>& LoadedProfile::stack_order() const {
  return order_.get([this] {
    std::vector<uint32_t> order(profile.paths.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [this](uint32_t first, uint32_t second) {
      const RootedStack a(*this, first), b(*this, second);
      const size_t depth = a.shared_depth(b);
      return depth < b.size() && (depth == a.size() || a[depth] < b[depth]);
    });
    return order;
  });
}

std::string Scene::table_name(size_t index) const {
  std::vector<std::string_view> names;
  for (const uint32_t event : profile().tables[index].events) names.emplace_back(loaded->event_names[event]);
  return fmt::to_string(fmt::join(names, ", "));
}

double Scene::percent(uint64_t period) const {
  const uint64_t total = table().totals.front().period;
  return total ? 100.0 * static_cast<double>(period) / static_cast<double>(total) : 0;
}

std::vector<const profile::Row*> Scene::zoomed_rows() const {
  std::vector<const profile::Row*> rows;
  rows.reserve(table().rows.size());
  for (const profile::Row& row : table().rows) rows.push_back(&row);
  for (const Zoom& zoom : zooms) {
    if (const auto key = layout().find_key(zoom.key))
      std::erase_if(rows, [&](const profile::Row* row) { return cell(*row, *key).text != zoom.text; });
  }
  return rows;
}

std::vector<bool> Scene::zoomed_paths() const {
  const bool is_all = zooms.empty() && loaded->query.symbol_part.empty() &&
                      std::ranges::all_of(profile().tables, [&](const profile::Table& other) {
                        return &other == &table() || other.rows.empty();
                      });
  std::vector<bool> is_zoomed(profile().paths.size(), is_all);
  if (is_all) return is_zoomed;
  for (const profile::Row* row : zoomed_rows()) {
    if (row->graph == profile::Row::no_graph) continue;
    for (const profile::PathTails tails : profile().graphs[row->graph])
      std::fill_n(is_zoomed.begin() + tails.first, tails.count, true);
  }
  return is_zoomed;
}

std::string cell_name(const profile::Cell& cell) {
  std::string text;
  cell.append_to(text);
  return cell.mode ? text.substr(4) : text;
}

std::string fitted_name(const profile::Cell& cell, int width) {
  constexpr std::string_view mark = " (inlined)";
  constexpr int min_for_name = 12;
  if (cell.is_unnamed)
    return cut_text(text_width(cell_name(cell)) <= width ? cell_name(cell) : fmt::format("{:#x}", cell.address), width);
  const int room = width - static_cast<int>(mark.size());
  if (!cell.is_inlined || room < min_for_name) return shorten_name(cell.text, width);
  return shorten_name(cell.text, room).append(mark);
}

uint64_t cell_identity(const profile::Cell& cell, uint64_t seed) {
  const uint64_t own = cell.is_unnamed ? cell.address : std::hash<std::string>()(cell.text) + cell.is_inlined;
  return (std::rotl(seed, 23) ^ own) * 0x9e3779b97f4a7c15 + 1;
}

bool in_kernel(const profile::Cell& cell) { return cell.code.dso && cell.code.dso->in_kernel(); }

}  // namespace sonde::tui
