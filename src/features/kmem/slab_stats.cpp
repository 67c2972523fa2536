#include "features/kmem/slab_stats.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {

double SlabStats::Row::wasted_percent() const {
  return allocated > requested ? 100 - 100 * static_cast<double>(requested) / static_cast<double>(allocated) : 0;
}

uint64_t SlabStats::Row::figure(KmemKey key) const {
  switch (key) {
    case KmemKey::address:
      return address;
    case KmemKey::callsite:
      return callsite;
    case KmemKey::bytes:
      return allocated;
    case KmemKey::hit:
      return hits;
    case KmemKey::pingpong:
      return pingpongs;
    case KmemKey::frag:
      return static_cast<uint64_t>(wasted_percent() * 1e9);
    default:
      return 0;
  }
}

bool SlabStats::listen(profile::TracepointPass& pass, const perfdata::Features& features) {
  for (const perfdata::NumaNode& node : features.numa_nodes()) {
    for (const int cpu : parse_cpu_list(node.cpus).value_or(std::vector<int>()))
      nodes_[cpu] = static_cast<int32_t>(node.number);
  }
  bool is_found = false;
  // Linux 6.1 merged the _node events into the others.
  for (const char* name : {"kmem:kmalloc", "kmem:kmalloc_node", "kmem:kmem_cache_alloc", "kmem:kmem_cache_alloc_node"})
    is_found |= pass.on(name, "ptr,call_site,bytes_req,bytes_alloc,node?", std::bind_front(&SlabStats::allocate, this));
  for (const char* name : {"kmem:kfree", "kmem:kmem_cache_free"})
    pass.on(name, "ptr", std::bind_front(&SlabStats::free, this));
  return is_found;
}

void SlabStats::allocate(const profile::TracepointHit& hit) {
  const uint64_t address = hit.number(0), callsite = hit.number(1);
  const auto [caller, is_new] = callers_.try_emplace(callsite);
  if (is_new) caller->second = {.callsite = callsite, .frame = hit.kernel_frame(callsite)};
  Object& object = objects_[address];
  object.row.address = address;
  object.row.callsite = callsite;
  object.held = hit.number(3);
  object.cpu = hit.sample.cpu;
  for (Row* row : {&caller->second, &object.row, &total_}) {
    row->requested += hit.number(2);
    row->allocated += object.held;
    ++row->hits;
  }
  if (hit.has(4) && hit.int32(4) >= 0) remote_ += hit.int32(4) != nodes_[hit.sample.cpu];
}

void SlabStats::free(const profile::TracepointHit& hit) {
  const auto found = objects_.find(hit.number(0));
  if (found == objects_.end() || found->second.held == 0) return;
  Object& object = found->second;
  freed_ += std::exchange(object.held, 0);
  if (object.cpu == hit.sample.cpu) return;
  ++object.row.pingpongs;
  ++callers_[object.row.callsite].pingpongs;
}

void SlabStats::print_rows(Output& out, std::vector<Row> rows, const KmemTable& table, std::string_view title,
                           const std::function<std::string(const Row&)>& name) {
  const bool is_cut = rows.size() > table.max_rows;
  sort_kmem_rows(rows, table, {KmemKey::frag, KmemKey::hit, KmemKey::bytes});
  print_kmem_rule(out);
  out.print(" {:<34} | Total_alloc/Per | Total_req/Per   | Hit      | Ping-pong | Frag\n", title);
  print_kmem_rule(out);
  for (const Row& row : rows) {
    out.print(" {:<34} | {:9}/{:<5} | {:9}/{:<5} | {:8} | {:9} | {:6.3f}%\n", name(row), row.allocated,
              row.allocated / row.hits, row.requested, row.requested / row.hits, row.hits, row.pingpongs,
              row.wasted_percent());
  }
  if (is_cut) out.print(" {0:<34} | {0:<15} | {0:<15} | {0:<8} | {0:<9} | {0:<6}\n", "...");
  print_kmem_rule(out);
}

void SlabStats::print(Output& out, const KmemQuery& query, const profile::TracepointPass& pass) const {
  if (query.by_caller.is_shown) {
    std::vector<Row> rows;
    rows.reserve(callers_.size());
    for (const auto& [callsite, row] : callers_) rows.push_back(row);
    print_rows(out, std::move(rows), query.by_caller, "Callsite", [&](const Row& row) {
      return query.shows_raw_addresses ? fmt::format("{:#x}", row.callsite) : pass.function_name(row.frame, true);
    });
  }
  if (query.by_address.is_shown) {
    std::vector<Row> rows;
    rows.reserve(objects_.size());
    for (const auto& [address, object] : objects_) rows.push_back(object.row);
    print_rows(out, std::move(rows), query.by_address, "Alloc Ptr",
               [](const Row& row) { return fmt::format("{:#x}", row.address); });
  }
  out.print("\nSUMMARY (SLAB allocator)\n========================\n");
  out.print("Total bytes requested: {}\nTotal bytes allocated: {}\n", total_.requested, total_.allocated);
  out.print("Total bytes freed:     {}\nNet total bytes allocated: {}\n", freed_, total_.allocated - freed_);
  out.print("Total bytes wasted on internal fragmentation: {}\n",
            total_.allocated - std::min(total_.requested, total_.allocated));
  out.print("Internal fragmentation: {:f}%\nCross CPU allocations: {}/{}\n", total_.wasted_percent(), remote_,
            total_.hits);
}

}  // namespace sonde::features
