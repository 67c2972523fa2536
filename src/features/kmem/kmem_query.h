// What `kmem stat` is asked to show of one allocator.
#pragma once
#include <algorithm>

#include "profile/tracepoint_pass.h"

namespace sonde::features {

enum class KmemKey { address, callsite, bytes, hit, pingpong, frag, order, migtype, gfp };

struct KmemTable {
  bool is_shown = false;
  size_t max_rows = SIZE_MAX;
  std::vector<KmemKey> order;  // Empty for the allocator's usual one.
};

struct KmemQuery {
  KmemTable by_caller, by_address;
  bool shows_raw_addresses = false;
  bool only_live = false;
};

// A row has a `figure(KmemKey)`. The largest come first, and the addresses break ties.
template <typename Row>
void sort_kmem_rows(std::vector<Row>& rows, const KmemTable& table, std::vector<KmemKey> keys) {
  if (!table.order.empty()) keys = table.order;
  keys.insert(keys.end(), {KmemKey::callsite, KmemKey::address, KmemKey::order, KmemKey::migtype, KmemKey::gfp});
  const auto comes_first = [&](const Row& a, const Row& b) {
    const auto differs = std::ranges::find_if(keys, [&](KmemKey key) { return a.figure(key) != b.figure(key); });
    return differs != keys.end() && a.figure(*differs) > b.figure(*differs);
  };
  const auto shown = rows.begin() + static_cast<ptrdiff_t>(std::min(rows.size(), table.max_rows));
  std::partial_sort(rows.begin(), shown, rows.end(), comes_first);
  rows.erase(shown, rows.end());
}

inline void print_kmem_rule(Output& out) { out.line(std::string(105, '-')); }

}  // namespace sonde::features
