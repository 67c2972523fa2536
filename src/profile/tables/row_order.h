// The order of a table's rows.
#pragma once
#include "base/worker_pool.h"
#include "profile/query.h"
#include "profile/tables/tables.h"

namespace sonde::profile {

// Negative if the first goes above the second, by the layout's order. Keys beyond the given cells are passed over.
int compare_rows(const Measures& a, std::span<const uint32_t> a_cells, const Measures& b,
                 std::span<const uint32_t> b_cells, const Layout& layout);

void sort_rows(std::vector<Row>& rows, const Query& query, WorkerPool& pool);

}  // namespace sonde::profile
