#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/output.h"
#include "base/text.h"
#include "cli/progress.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "features/c2c/cache_lines.h"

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

// The first row holds the headings. The first `numbers` columns are aligned right. `after_row` gets each one's number.
void print_aligned_rows(Output& out, const std::vector<TextRow>& rows, size_t numbers,
                        const std::function<void(size_t)>& after_row = {}) {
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
    if (after_row && &row != rows.data()) after_row(&row - rows.data() - 1);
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

// Such as "0,1", or with each node's CPUs "0{0-3} 1{8}".
std::string nodes_text(const std::set<int>& cpus, std::span<const perfdata::NumaNode> nodes, bool with_cpus) {
  std::vector<std::string> parts;
  for (const perfdata::NumaNode& node : nodes) {
    std::vector<int> used;
    std::ranges::set_intersection(parse_cpu_list(node.cpus).value_or(std::vector<int>()), cpus,
                                  std::back_inserter(used));
    if (!used.empty())
      parts.push_back(with_cpus ? fmt::format("{}{{{}}}", node.number, format_cpu_list(used))
                                : fmt::to_string(node.number));
  }
  return parts.empty() ? "-" : fmt::to_string(fmt::join(parts, with_cpus ? " " : ","));
}

struct NodeColumn {
  int detail = 0;  // 0 for no column, and 2 to name the CPUs.
  std::vector<perfdata::NumaNode> nodes;
};

void print_user_callers(Output& out, const LineUser& user) {
  constexpr size_t most = 5;
  std::vector<std::pair<std::string, uint64_t>> stacks(user.samples_by_callers.begin(), user.samples_by_callers.end());
  std::ranges::stable_sort(stacks, std::greater(), &std::pair<std::string, uint64_t>::second);
  for (const auto& [callers, samples] : std::span(stacks).first(std::min(stacks.size(), most)))
    out.print("{:>20}{}\n", contended_share(samples, user.counts[AccessCount::records]), callers);
}

void print_line_users(Output& out, const ContendedLine& line, const NodeColumn& column) {
  std::vector<TextRow> rows = {
      {"Offset", "Share", "Loads", "Stores", "Locked", "Cycles", "Pid", "Tid", "CPU", "Symbol", "Object", "Source"}};
  constexpr int code_columns = 3;
  if (column.detail > 0) rows.front().insert(rows.front().end() - code_columns, "Node");
  for (const LineUser& user : line.users) {
    const uint64_t loads = user.counts[AccessCount::loads];
    rows.push_back({fmt::format("{:#x}", user.offset), contended_share(user.contended, line.contended),
                    fmt::to_string(loads), fmt::to_string(user.counts[AccessCount::stores]),
                    fmt::to_string(user.counts[AccessCount::locked]),
                    loads ? fmt::to_string(user.counts[AccessCount::load_cycles] / loads) : "-", few_ids(user.pids),
                    few_ids(user.tids), user.cpus.empty() ? "-" : format_cpu_list({user.cpus.begin(), user.cpus.end()}),
                    user.symbol, user.object, user.source});
    if (column.detail > 0)
      rows.back().insert(rows.back().end() - code_columns, nodes_text(user.cpus, column.nodes, column.detail > 1));
  }
  print_aligned_rows(out, rows, 6, [&](size_t user) { print_user_callers(out, line.users[user]); });
}

// One figure on each line, under the labels that perf gives them.
void print_access_totals(Output& out, const Contention& contention) {
  print_contention_title(out, "Trace Event Information");
  for (const auto& [label, count] : access_total_labels) {
    // perf counts a modified line of this socket as a hit in the last level too.
    const uint64_t also = count == AccessCount::last_level ? contention.totals[AccessCount::local_modified] : 0;
    out.print("  {:<33} : {:>10}\n", label, contention.totals[count] + also);
  }
  out.print("  {:<33} : {:>10}\n", "Total Shared Cache Lines", contention.contended_lines);
}

// The ranking of lines, then each one's users.
void print_contended_lines(Output& out, const Contention& contention, const NodeColumn& nodes) {
  if (contention.lines.empty()) return;
  out.line();
  print_contention_title(out, "Shared Data Cache Line Table");
  print_line_ranking(out, contention);
  for (size_t index = 0; const ContendedLine& line : contention.lines) {
    out.print("\nLine {} at {:#x}, in {}\n", index++, line.address, line.data);
    print_line_users(out, line, nodes);
  }
}

class C2cReport : public Command {
 public:
  cli::OptionTable options() override {
    const auto set_callers = [this](std::string_view words) -> Result<> {
      query_.callers = !lower_case(trim(words)).starts_with("no");
      return {};
    };
    return input_.table() +
           cli::OptionTable{
               {0, "stdio", cli::without_value([] {}), "Print the report as text"},
               {0, "stats", &totals_only_, "Print only the totals"},
               {'d', "display=KIND", cli::with_value([this](std::string_view text) { return set_measure(text); }),
                "Rank lines by modified hits that are 'lcl', 'rmt' or either ('tot'), or by 'peer' hits"},
               {'c', "coalesce=KEYS", cli::with_value([this](std::string_view text) { return set_keys(text); }),
                "Tell the users of an offset apart by pid, tid or iaddr (the default)"},
               {0, "show-all", cli::without_value([this] { query_.min_share = 0; }),
                "Also show lines that were seldom contended"},
               {0, "double-cl", cli::without_value([this] { query_.line_size = 128; }),
                "Take pairs of lines, as some CPUs fetch them"},
               {0, "source", &query_.source_lines, "Show source lines (the default)"},
               {'N', "node-info", cli::counter(&node_detail_),
                "Show the NUMA nodes of each user; twice for their CPUs"},
               {'g', "call-graph=WORDS", cli::with_value(set_callers, cli::Action::Takes::following_value),
                "Show each user's five commonest stacks, unless the word is 'none'"},
               {0, "full-symbols", cli::ignored(), ""},  // Names are never cut.
           } +
           cli::refused_options("stitch-lbr M:disassembler-style");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const perfdata::Metadata& metadata = recording->metadata();
    const auto has_accesses = [](const perfdata::Event& event) {
      return event.attr.samples(perfdata::sample_field::data_src) && event.attr.samples(perfdata::sample_field::addr);
    };
    if (std::ranges::none_of(metadata.events.all(), has_accesses)) {
      return fail("cannot look for contended cache lines", "the recording has no loads or stores",
                  "record with 'sonde c2c record'");
    }
    const auto has_callers = [](const perfdata::Event& event) {
      return event.attr.samples(perfdata::sample_field::callchain);
    };
    if (query_.callers && std::ranges::none_of(metadata.events.all(), has_callers))
      return fail("cannot show callers", "the recording has no stacks", "record with -g");
    const Contention contention = SONDE_TRY(analyse(*recording, context.notes));
    context.page();
    command::note_gaps(*recording, context.notes);
    print_access_totals(context.out, contention);
    if (totals_only_) return {};
    if (contention.lines.empty()) {
      context.notes.note(contention.contended_lines == 0 ? "no sampled load took its line from another core's cache"
                                                         : "no line stands out; --show-all lists them all");
    }
    print_contended_lines(context.out, contention, {node_detail_, metadata.features.numa_nodes()});
    return {};
  }

 private:
  Result<Contention> analyse(resolve::Recording& recording, Notes& notes) const {
    std::vector<LineCounts> histograms(recording.worker_count(), LineCounts(query_, recording.metadata().events));
    cli::Progress progress(notes, "reading " + recording.metadata().path);
    SONDE_TRY(recording.run({.take = [&](resolve::Records records,
                                         resolve::Worker& worker) { histograms[worker.index].add(records, worker); },
                             .progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); }}));
    return LineCounts::finish(histograms, recording.frames());
  }

  Result<> set_measure(std::string_view text) {
    constexpr std::string_view names[] = {"tot", "lcl", "rmt", "peer"};
    const auto* found = std::ranges::find(names, lower_case(trim(text)));
    if (found == std::end(names)) return cli::bad_value("it is not tot, lcl, rmt or peer");
    query_.measure = static_cast<ContentionQuery::Measure>(found - names);
    return {};
  }

  Result<> set_keys(std::string_view text) {
    query_.by_code = query_.by_process = query_.by_thread = false;
    for (const std::string_view word : split_list(text)) {
      const std::string key = lower_case(word);
      if (key != "pid" && key != "tid" && key != "iaddr")
        return cli::bad_value(fmt::format("'{}' is not supported", word), "use pid, tid and iaddr");
      (key == "pid" ? query_.by_process : (key == "tid" ? query_.by_thread : query_.by_code)) = true;
    }
    return {};
  }

  command::InputOptions input_;
  ContentionQuery query_;
  bool totals_only_ = false;
  int node_detail_ = 0;
};

}  // namespace

extern const CommandInfo c2c_report_command{"c2c report", "", "Rank the cache lines that CPUs fought over",
                                            make_command<C2cReport>};

}  // namespace sonde::features
