#include "features/kmem/page_stats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace sonde::features {
namespace {

constexpr uint32_t highest_page_order = 31;

// As Linux has numbered them since 4.4. The last stands for all further ones.
constexpr std::string_view migration_types[] = {"Unmovable", "Movable", "Reclaimable", "HighAtomic", "CMA/Isolated"};

size_t migration_column(uint32_t type) { return std::min<size_t>(type, std::size(migration_types) - 1); }

bool is_page_allocator(std::string_view name) {
  constexpr std::string_view starts[] = {"alloc_page",      "alloc_frozen_page", "get_free_page",
                                         "get_zeroed_page", "folio_alloc",       "vma_alloc_folio",
                                         "perf_trace_",     "traceiter_",        "trace_mm_page_alloc"};
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

uint64_t PageStats::Row::figure(KmemKey key) const {
  switch (key) {
    case KmemKey::address:
      return block.page;
    case KmemKey::callsite:
      return block.callsite;
    case KmemKey::bytes:
      return hits << block.order;
    case KmemKey::hit:
      return hits;
    case KmemKey::order:
      return block.order;
    case KmemKey::migtype:
      return block.migration_type;
    case KmemKey::gfp:
      return block.flags;
    default:
      return 0;
  }
}

bool PageStats::listen() {
  flag_names_ = pass_.value_names("kmem:mm_page_alloc", "gfp_flags");
  pass_.on("kmem:mm_page_free", "pfn,order", std::bind_front(&PageStats::free, this));
  return pass_.on("kmem:mm_page_alloc", "pfn,order,migratetype,gfp_flags", std::bind_front(&PageStats::allocate, this));
}

uint64_t PageStats::find_caller(const profile::TracepointHit& hit) {
  for (const resolve::FrameId frame : hit.stack(16)) {
    const auto [known, is_new] = is_allocator_.try_emplace(frame);
    if (is_new) known->second = is_page_allocator(pass_.function_name(frame));
    if (known->second) continue;
    const uint64_t address = raw(frames_[frame].offset);
    callers_.try_emplace(address, frame);
    return address;
  }
  return 0;
}

void PageStats::allocate(const profile::TracepointHit& hit) {
  Block block{hit.number(0), 0, static_cast<uint32_t>(std::min<uint64_t>(hit.number(1), highest_page_order)),
              static_cast<uint32_t>(hit.number(2)), static_cast<uint32_t>(hit.number(3))};
  allocated_.add(block.order);
  if (block.page == UINT64_MAX || block.page == UINT32_MAX) return failed_.add(block.order);
  if (query_.by_caller.is_shown || query_.by_address.is_shown) block.callsite = find_caller(hit);
  live_[block.page] = block;
  if (!query_.by_address.is_shown) block.page = 0;
  if (!query_.only_live) ++hits_[block];
}

void PageStats::free(const profile::TracepointHit& hit) {
  const auto order = static_cast<uint32_t>(std::min<uint64_t>(hit.number(1), highest_page_order));
  (live_.erase(hit.number(0)) ? freed_ : freed_unseen_).add(order);
}

std::vector<PageStats::Row> PageStats::rows(bool by_page) const {
  absl::flat_hash_map<Block, uint64_t> sums;
  const auto add = [&](Block block, uint64_t hits) {
    if (!by_page) block.page = 0;
    sums[block] += hits;
  };
  for (const auto& [block, hits] : hits_) add(block, hits);
  if (query_.only_live) {
    for (const auto& [page, block] : live_) add(block, 1);
  }
  std::vector<Row> found;
  found.reserve(sums.size());
  for (const auto& [block, hits] : sums) found.push_back({block, hits});
  return found;
}

std::string PageStats::flags_text(uint32_t flags) const {
  std::string text;
  for (const auto& [bits, name] : flag_names_) {
    if (bits == 0 || (flags & bits) != bits) continue;
    flags &= ~bits;
    const size_t prefix = name.find("GFP_");
    text += "|" + printable(prefix == std::string::npos ? name : name.substr(prefix + 4));
  }
  if (flags != 0 || text.empty()) text += fmt::format("|{:#x}", flags);
  return text.substr(1);
}

void PageStats::print_table(Output& out, const KmemTable& table, bool by_page) const {
  std::vector<Row> shown = rows(by_page);
  const bool is_cut = shown.size() > table.max_rows;
  sort_kmem_rows(shown, table, {KmemKey::bytes, KmemKey::hit});
  size_t flags_width = 9;
  for (const Row& row : shown) flags_width = std::max(flags_width, flags_text(row.block.flags).size());
  const auto print_line = [&](const auto& page, const auto& size, const auto& hits, const auto& order,
                              std::string_view type, std::string_view flags, std::string_view caller) {
    if (by_page) out.print(" {:16} |", page);
    out.print(" {:16} | {:9} | {:5} | {:12} | {:{}} | {}\n", size, hits, order, type, flags, flags_width, caller);
  };
  out.line();
  print_kmem_rule(out);
  print_line("PFN", query_.only_live ? "Live alloc (KB)" : "Total alloc (KB)", "Hits", "Order", "Mig.type", "GFP flags",
             "Callsite");
  print_kmem_rule(out);
  for (const Row& row : shown) {
    const Block& block = row.block;
    const std::string caller = block.callsite == 0          ? "[unknown]"
                               : query_.shows_raw_addresses ? fmt::format("{:#x}", block.callsite)
                                                            : pass_.function_name(callers_.at(block.callsite), true);
    print_line(block.page, row.figure(KmemKey::bytes) * pass_.page_size() / 1024, row.hits, block.order,
               migration_types[migration_column(block.migration_type)], flags_text(block.flags), caller);
  }
  if (is_cut) print_line("...", "...", "...", "...", "...", "...", "...");
  print_kmem_rule(out);
}

void PageStats::print_summary(Output& out) const {
  const auto print_sum = [&](std::string_view title, uint64_t count, uint64_t pages) {
    out.print("{:<30}: {:16}   [ {:16} KB ]\n", title, count, pages * pass_.page_size() / 1024);
  };
  out.print("\nSUMMARY (page allocator)\n========================\n");
  print_sum("Total allocation requests", allocated_.count, allocated_.pages);
  print_sum("Total free requests", freed_.count + freed_unseen_.count, freed_.pages + freed_unseen_.pages);
  out.line();
  print_sum("Total alloc+freed requests", freed_.count, freed_.pages);
  print_sum("Total alloc-only requests", allocated_.count - freed_.count,
            allocated_.pages - std::min(freed_.pages, allocated_.pages));
  print_sum("Total free-only requests", freed_unseen_.count, freed_unseen_.pages);
  out.line();
  print_sum("Total allocation failures", failed_.count, failed_.pages);

  std::vector<std::array<uint64_t, std::size(migration_types)>> by_order(11);
  for (const Row& row : rows(false)) {
    by_order.resize(std::max<size_t>(by_order.size(), row.block.order + 1));
    by_order[row.block.order][migration_column(row.block.migration_type)] += row.hits;
  }
  out.print("\nOrder  {:>12}\n-----", fmt::join(migration_types, "  "));
  for (size_t i = 0; i < std::size(migration_types); ++i) out.write("  ------------");
  for (size_t order = 0; order < by_order.size(); ++order) {
    out.print("\n{:5}", order);
    for (const uint64_t count : by_order[order]) out.print("  {:>12}", count ? std::to_string(count) : ".");
  }
  out.line();
}

void PageStats::print(Output& out) const {
  if (query_.by_caller.is_shown) print_table(out, query_.by_caller, false);
  if (query_.by_address.is_shown) print_table(out, query_.by_address, true);
  print_summary(out);
}

}  // namespace sonde::features
