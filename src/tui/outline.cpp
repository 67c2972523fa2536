#include "tui/outline.h"

#include <algorithm>

namespace sonde::tui {

uint64_t Outline::identity(const TableLine& entry) const {
  if (!nested_keys_.empty()) return cell_identity(scene_.cell(*entry.row, nested_keys_[entry.level]), entry.parent);
  uint64_t hash = 0;
  for (size_t key = 0; key < entry.row->cells.size(); ++key) hash = cell_identity(scene_.cell(*entry.row, key), hash);
  return hash;
}

bool Outline::is_node_open(uint64_t node, bool usually) const {
  const auto found = chosen_.find(node);
  return found == chosen_.end() ? usually : found->second;
}

void Outline::set_rows(std::span<const profile::Row* const> rows) {
  opened_.clear();
  entries_.clear();
  nested_keys_.clear();
  for (const profile::Column& column : scene_.layout().shown) {
    if (style_.hierarchy && std::holds_alternative<size_t>(column)) nested_keys_.push_back(std::get<size_t>(column));
  }
  if (nested_keys_.empty()) {
    entries_.reserve(rows.size());
    for (const profile::Row* row : rows) entries_.push_back({row, &row->measures});
  } else {
    nested_table_.rows.clear();
    for (const profile::Row* row : rows) nested_table_.rows.push_back(*row);
    hierarchy_ = profile::build_hierarchy(nested_table_, nested_keys_, scene_.layout());
    list_nested(hierarchy_, 0, 0);
  }
  if (entries_.empty()) {
    selected_ = top_ = {};
    return;
  }
  const auto found =
      followed_ ? std::ranges::find(entries_, *followed_, [&](const TableLine& entry) { return identity(entry); })
                : entries_.end();
  selected_ = found != entries_.end() ? Cursor{static_cast<size_t>(found - entries_.begin()), selected_.line}
                                      : Cursor{std::min(selected_.entry, entries_.size() - 1)};
  selected_.line = std::min(selected_.line, stack_lines(selected_.entry).size());
}

void Outline::select_first() {
  selected_ = top_ = {};
  followed_.reset();
}

void Outline::list_nested(std::span<const profile::HierarchyNode> nodes, uint32_t level, uint64_t parent) {
  for (const profile::HierarchyNode& node : nodes) {
    if (scene_.percent(node.measures.front().self.period) < style_.min_percent) continue;
    const uint64_t own = identity(entries_.emplace_back(TableLine{node.row, &node.measures, level, parent}));
    if (is_node_open(own, are_all_open_)) list_nested(node.children, level + 1, own);
  }
}

void Outline::relist() {
  for (auto& [row, opened] : opened_) opened.lines.reset();
  if (nested_keys_.empty()) return;
  entries_.clear();
  list_nested(hierarchy_, 0, 0);
}

std::span<const StackTree::Line> Outline::stack_lines(size_t index) {
  const TableLine& entry = entries_[index];
  if (!is_leaf(entry) || entry.row->graph == profile::Row::no_graph || !is_open({index})) return {};
  const uint64_t own = identity(entry);
  auto found = opened_.find(entry.row);
  if (found == opened_.end()) {
    // The threshold is of the row, not of the whole profile, or most rows would open on nothing.
    const uint64_t weight = entry.measures->front().with_children.period;
    const auto least = static_cast<uint64_t>(static_cast<double>(weight) * style_.graph.min_percent / 100);
    found = opened_.emplace(entry.row, Opened{StackTree(scene_.profile(), *entry.row, own, least)}).first;
  }
  std::optional<std::vector<StackTree::Line>>& lines = found->second.lines;
  if (!lines) {
    const bool usually = wholly_open_.contains(own) ? wholly_open_.at(own) : are_all_open_;
    lines = found->second.tree.lines([&](uint64_t node) { return is_node_open(node, usually); });
  }
  return *lines;
}

const StackTree::Line* Outline::stack_line(Cursor place) {
  return place.line == 0 ? nullptr : &stack_lines(place.entry)[place.line - 1];
}

bool Outline::can_open(Cursor place) {
  if (entries_.empty()) return false;
  if (place.line > 0) return stack_line(place)->can_open;
  return !is_leaf(entries_[place.entry]) || entries_[place.entry].row->graph != profile::Row::no_graph;
}

bool Outline::is_open(Cursor place) {
  if (!can_open(place)) return false;
  return place.line > 0 ? stack_line(place)->is_open : is_node_open(identity(entries_[place.entry]), are_all_open_);
}

bool Outline::step(Cursor& place, bool down) {
  if (down ? place.line < stack_lines(place.entry).size() : place.line > 0) {
    place.line += down ? 1 : -1;
  } else if (down ? place.entry + 1 == entries_.size() : place.entry == 0) {
    return false;
  } else {
    place = down ? Cursor{place.entry + 1} : Cursor{place.entry - 1, stack_lines(place.entry - 1).size()};
  }
  return true;
}

std::vector<Outline::Cursor> Outline::screenful(int height) {
  if (entries_.empty() || height <= 0) return {};
  const auto size = static_cast<size_t>(height);
  std::vector<Cursor> places{selected_};
  const auto extend = [&](bool down, Cursor limit) {
    Cursor place = down ? places.back() : places.front();
    while (places.size() < size && (down || limit < place) && step(place, down))
      places.insert(down ? places.end() : places.begin(), place);
  };
  extend(false, top_);
  extend(true, {});
  extend(false, {});
  top_ = places.front();
  return places;
}

void Outline::remember_selection() { followed_ = identity(entries_[selected_.entry]); }

void Outline::move(int64_t lines) {
  if (entries_.empty()) return;
  if (lines <= INT32_MIN) return select_first();
  if (lines >= INT32_MAX) selected_ = {entries_.size() - 1};
  for (int64_t left = std::abs(lines); left > 0 && step(selected_, lines > 0);) --left;
  remember_selection();
}

void Outline::set_open(bool open) {
  if (!can_open(selected_)) return;
  remember_selection();
  chosen_[selected_.line > 0 ? stack_line(selected_)->node : identity(entries_[selected_.entry])] = open;
  relist();
}

void Outline::set_entry_open(bool open) {
  if (entries_.empty()) return;
  for (const StackTree::Line& line : stack_lines(selected_.entry)) chosen_.erase(line.node);
  selected_.line = 0;
  wholly_open_[identity(entries_[selected_.entry])] = open;
  set_open(open);
}

void Outline::set_all_open(bool open) {
  if (entries_.empty()) return;
  selected_.line = 0;
  while (entries_[selected_.entry].level > 0) --selected_.entry;
  const uint64_t kept = identity(entries_[selected_.entry]);
  are_all_open_ = open;
  chosen_.clear();
  wholly_open_.clear();
  relist();
  if (nested_keys_.empty()) return;
  selected_.entry =
      std::ranges::find(entries_, kept, [&](const TableLine& entry) { return identity(entry); }) - entries_.begin();
}

bool Outline::select_parent() {
  if (entries_.empty()) return false;
  if (selected_.line > 0) {
    const StackTree::Line own = *stack_line(selected_);
    // A line that goes on from its node's first has guides as wide as that one's.
    const int depth = text_width(own.guides) + !own.starts_node;
    do {
      --selected_.line;
    } while (selected_.line > 0 &&
             !(stack_line(selected_)->starts_node && text_width(stack_line(selected_)->guides) < depth));
    return true;
  }
  const uint32_t level = entries_[selected_.entry].level;
  while (level > 0 && entries_[selected_.entry].level >= level) --selected_.entry;
  remember_selection();
  return level > 0;
}

}  // namespace sonde::tui
