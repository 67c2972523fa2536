// A table's rows, nested by one key after another.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

struct HierarchyNode {
  const Row* row;  // One of those below it, which gives its cells. At the last level it is the only one.
  Measures measures;
  std::vector<HierarchyNode> children;  // In order.
};

// `keys` are indices into the layout's, outermost first.
std::vector<HierarchyNode> build_hierarchy(const Table& table, std::span<const size_t> keys, const Layout& layout);

}  // namespace sonde::profile
