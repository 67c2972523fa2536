// The table's lines with the stacks that are open under them, and the place of the selection. Only what comes onto the
// screen is worked out, so opening everything in a large profile costs no more than one screenful.
#pragma once
#include <absl/container/node_hash_map.h>

#include "profile/tables/hierarchy.h"
#include "text/report_text.h"
#include "tui/row_columns.h"
#include "tui/stack_tree.h"

namespace sonde::tui {

class Outline {
 public:
  struct Cursor {
    size_t entry = 0;
    size_t line = 0;  // 0 is the entry's own; those of its stacks follow.
    auto operator<=>(const Cursor&) const = default;
  };

  Outline(const Scene& scene, const text::ReportStyle& style) : scene_(scene), style_(style) {}

  // The selection stays on its row, if that is still there and the user had moved it.
  void set_rows(std::span<const profile::Row* const> rows);
  void select_first();

  std::span<const TableLine> entries() const { return entries_; }
  std::span<const size_t> nested_keys() const { return nested_keys_; }  // Empty unless it is a hierarchy.
  Cursor selected() const { return selected_; }
  const StackTree::Line* stack_line(Cursor place);  // Null for an entry's own line.
  bool can_open(Cursor place);
  bool is_open(Cursor place);
  // The places on a screen of this height, which holds the selection.
  std::vector<Cursor> screenful(int height);

  void move(int64_t lines);
  void set_open(bool open);        // What is selected, by one level.
  void set_entry_open(bool open);  // The selected entry, with all that is under it.
  void set_all_open(bool open);
  bool select_parent();

 private:
  struct Opened {
    StackTree tree;
    std::optional<std::vector<StackTree::Line>> lines;
  };

  uint64_t identity(const TableLine& entry) const;
  bool is_leaf(const TableLine& entry) const { return entry.level + 1 >= nested_keys_.size(); }
  bool is_node_open(uint64_t node, bool usually) const;
  void list_nested(std::span<const profile::HierarchyNode> nodes, uint32_t level, uint64_t parent);
  void relist();
  std::span<const StackTree::Line> stack_lines(size_t entry);
  bool step(Cursor& place, bool down);
  void remember_selection();

  const Scene& scene_;
  const text::ReportStyle& style_;
  std::vector<size_t> nested_keys_;
  profile::Table nested_table_;
  std::vector<profile::HierarchyNode> hierarchy_;
  std::vector<TableLine> entries_;
  absl::node_hash_map<const profile::Row*, Opened> opened_;

  // By identity, so they outlast the profile.
  bool are_all_open_ = false;
  absl::flat_hash_map<uint64_t, bool> chosen_;
  absl::flat_hash_map<uint64_t, bool> wholly_open_;
  Cursor selected_;
  Cursor top_;
  std::optional<uint64_t> followed_;
};

}  // namespace sonde::tui
