// What all views are about: one profile, one of its events, and the rows that the user has zoomed into.
#pragma once
#include <memory>

#include "base/lazy.h"
#include "profile/tables/snapshot.h"

namespace sonde::tui {

// A stack, read from its outermost caller inwards, whichever way it is stored.
class RootedStack {
 public:
  RootedStack(const profile::Snapshot& snapshot, uint32_t path)
      : labels_(snapshot.profile.stacks[snapshot.profile.paths[path].stack]), from_root_(snapshot.query.from_root) {}

  size_t size() const { return labels_.size(); }
  profile::Label operator[](size_t depth) const { return labels_[from_root_ ? depth : size() - 1 - depth]; }
  // How many labels the two start with in common.
  size_t shared_depth(const RootedStack& other) const;

 private:
  std::span<const profile::Label> labels_;
  bool from_root_;
};

struct LoadedProfile : profile::Snapshot {
  explicit LoadedProfile(profile::Snapshot snapshot) : profile::Snapshot(std::move(snapshot)) {}

  // All paths, sorted by their labels from the root. Slow the first time, and safe across threads.
  const std::vector<uint32_t>& stack_order() const;
  bool has_stack_order() const { return order_.if_made() != nullptr; }

 private:
  Lazy<std::vector<uint32_t>> order_;
};

// Only the rows whose cell for this key has this text.
struct Zoom {
  std::string key;
  std::string text;
};

struct Scene {
  std::shared_ptr<const LoadedProfile> loaded;  // Null until the first has been made.
  size_t table_index = 0;
  std::vector<Zoom> zooms;

  const profile::Profile& profile() const { return loaded->profile; }
  const profile::Layout& layout() const { return loaded->query.layout; }
  const profile::Table& table() const { return profile().tables[table_index]; }
  const profile::Cell& cell(const profile::Row& row, size_t key) const { return profile().cells[key][row.cells[key]]; }
  std::string table_name(size_t index) const;
  // Of the first event's total.
  double percent(uint64_t period) const;

  std::vector<const profile::Row*> zoomed_rows() const;
  // For each path, whether it belongs to one of those rows.
  std::vector<bool> zoomed_paths() const;
};

// Without its "[k] ".
std::string cell_name(const profile::Cell& cell);
// Shortened to fit, with the mark of an inlined function kept.
std::string fitted_name(const profile::Cell& cell, int width);
// Equal for cells that read the same, also across profiles.
uint64_t cell_identity(const profile::Cell& cell, uint64_t seed);
bool in_kernel(const profile::Cell& cell);

}  // namespace sonde::tui
