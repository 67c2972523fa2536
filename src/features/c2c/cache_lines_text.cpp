#include "features/c2c/cache_lines_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace sonde::features {
namespace {

using TextRow = std::vector<std::string>;

constexpr std::pair<std::string_view, AccessCount> access_total_labels[] = {
    {"Total records", AccessCount::records},
    {"Locked Load/Store Operations", AccessCount::locked},
    {"Load Operations", AccessCount::loads},
    {"Loads - uncacheable", AccessCount::load_uncached},
    {"Loads - IO", AccessCount::load_io},
    {"Loads - Miss", AccessCount::load_miss},
    {"Loads - no mapping", AccessCount::load_without_address},
    {"Load Fill Buffer Hit", AccessCount::fill_buffer},
    {"Load L1D hit", AccessCount::l1},
    {"Load L2D hit", AccessCount::l2},
    {"Load LLC hit", AccessCount::last_level},
    {"Load Local HITM", AccessCount::local_modified},
    {"Load Remote HITM", AccessCount::remote_modified},
    {"Load Remote HIT", AccessCount::remote_clean},
    {"Load Local DRAM", AccessCount::local_ram},
    {"Load Remote DRAM", AccessCount::remote_ram},
    {"Load access blocked by data", AccessCount::blocked_by_data},
    {"Load access blocked by address", AccessCount::blocked_by_address},
    {"Load HIT Local Peer", AccessCount::local_peer},
    {"Load HIT Remote Peer", AccessCount::remote_peer},
    {"Store Operations", AccessCount::stores},
    {"Store - uncacheable", AccessCount::store_uncached},
    {"Store - no mapping", AccessCount::store_without_address},
    {"Store L1D Hit", AccessCount::store_l1_hit},
    {"Store L1D Miss", AccessCount::store_l1_miss},
    {"Store No available memory level", AccessCount::store_unknown_level},
    {"Unable to parse data source", AccessCount::undecoded},
};

void print_contention_title(Output& out, std::string_view title) {
  out.print("{}\n{}\n", title, std::string(title.size(), '='));
}

// The first row holds the headings. The first `numbers` columns are aligned right.
void print_aligned_rows(Output& out, const std::vector<TextRow>& rows, size_t numbers) {
  std::vector<size_t> widths(rows.front().size());
  for (const TextRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const TextRow& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += column < numbers ? fmt::format("  {:>{}}", row[column], widths[column])
                               : fmt::format("  {:<{}}", row[column], widths[column]);
    }
    out.line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string contended_share(uint64_t part, uint64_t whole) {
  return fmt::format("{:.2f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string few_ids(const std::set<int32_t>& ids) {
  constexpr size_t most = 3;
  const std::string first =
      fmt::format("{}", fmt::join(ids.begin(), std::next(ids.begin(), std::min(most, ids.size())), ","));
  return ids.size() > most ? fmt::format("{},+{}", first, ids.size() - most) : first;
}

std::string sharing_word(ContendedLine::Sharing sharing) {
  return std::array{"unknown", "false", "true"}[static_cast<size_t>(sharing)];
}

void print_line_ranking(Output& out, const Contention& contention) {
  const bool by_peer = contention.measure == ContentionQuery::Measure::peer;
  std::vector<TextRow> rows = {{"Index", "Address", "Share", by_peer ? "LclPeer" : "LclHitm",
                                by_peer ? "RmtPeer" : "RmtHitm", "Loads", "Stores", "Sharing", "Data"}};
  for (const ContendedLine& line : contention.lines) {
    const auto count = [&](AccessCount which) { return fmt::to_string(line.counts[which]); };
    rows.push_back({fmt::to_string(rows.size() - 1), fmt::format("{:#x}", line.address),
                    contended_share(line.contended, contention.contended),
                    count(by_peer ? AccessCount::local_peer : AccessCount::local_modified),
                    count(by_peer ? AccessCount::remote_peer : AccessCount::remote_modified), count(AccessCount::loads),
                    count(AccessCount::stores), sharing_word(line.sharing), line.data});
  }
  print_aligned_rows(out, rows, 7);
}

void print_line_users(Output& out, const ContendedLine& line) {
  std::vector<TextRow> rows = {
      {"Offset", "Share", "Loads", "Stores", "Locked", "Cycles", "Pid", "Tid", "CPU", "Symbol", "Object", "Source"}};
  for (const LineUser& user : line.users) {
    const uint64_t loads = user.counts[AccessCount::loads];
    rows.push_back({fmt::format("{:#x}", user.offset), contended_share(user.contended, line.contended),
                    fmt::to_string(loads), fmt::to_string(user.counts[AccessCount::stores]),
                    fmt::to_string(user.counts[AccessCount::locked]),
                    loads ? fmt::to_string(user.counts[AccessCount::load_cycles] / loads) : "-", few_ids(user.pids),
                    few_ids(user.tids), user.cpus.empty() ? "-" : format_cpu_list({user.cpus.begin(), user.cpus.end()}),
                    user.symbol, user.object, user.source});
  }
  print_aligned_rows(out, rows, 6);
}

}  // namespace

void print_access_totals(Output& out, const Contention& contention) {
  print_contention_title(out, "Trace Event Information");
  for (const auto& [label, count] : access_total_labels) {
    // perf counts a modified line of this socket as a hit in the last level too.
    const uint64_t also = count == AccessCount::last_level ? contention.totals[AccessCount::local_modified] : 0;
    out.print("  {:<33} : {:>10}\n", label, contention.totals[count] + also);
  }
  out.print("  {:<33} : {:>10}\n", "Total Shared Cache Lines", contention.contended_lines);
}

void print_contended_lines(Output& out, const Contention& contention) {
  if (contention.lines.empty()) return;
  out.line();
  print_contention_title(out, "Shared Data Cache Line Table");
  print_line_ranking(out, contention);
  for (size_t index = 0; const ContendedLine& line : contention.lines) {
    out.print("\nLine {} at {:#x}, in {}\n", index++, line.address, line.data);
    print_line_users(out, line);
  }
}

}  // namespace sonde::features
