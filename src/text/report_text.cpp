#include "text/report_text.h"

#include <numeric>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/tables/hierarchy.h"
#include "text/table_title.h"

namespace sonde::text {
namespace {

using profile::Metric;

// A key that a filter leaves one value is named once, above the tables, unless no key would remain.
std::vector<size_t> name_constant_keys(Output& out, const profile::Query& query, bool quiet) {
  std::vector<size_t> constant;
  for (size_t key = 0; key < query.layout.keys.size(); ++key) {
    const std::string& name = query.layout.keys[key].name;
    const resolve::SampleFilter& filter = query.filter;
    const auto* values = name == "comm"     ? &filter.comms()
                         : name == "dso"    ? &filter.dsos()
                         : name == "symbol" ? &filter.symbols()
                                            : nullptr;
    if (!values || values->size() != 1) continue;
    if (!quiet) out.print("# {}: {}\n", name, printable(values->front()));
    constant.push_back(key);
  }
  if (constant.size() == query.layout.keys.size()) constant.clear();
  return constant;
}

class TablePrinter {
 public:
  TablePrinter(Output& out, const profile::Table& table, const profile::Profile& profile, const profile::Query& query,
               const ReportStyle& style)
      : out_(out),
        table_(table),
        profile_(profile),
        query_(query),
        style_(style),
        columns_(table, profile, query.layout, style.columns) {}

  void print_title(const perfdata::EventTable& events) {
    uint64_t period = 0;
    for (const profile::Weight& total : table_.totals) period += total.period;
    const bool refers =
        style_.marks_reference && events_title(table_, events).find("call-graph=no") != std::string::npos;
    out_.print("# {}{}{}\n", samples_title(table_.samples, table_, events), refers ? ", show reference callgraph" : "",
               style_.time_slices.empty() ? "" : fmt::format(" (time slices: {})", printable(style_.time_slices)));
    if (query_.unit == profile::Query::Unit::weight) {
      out_.print("# Total weight : {}\n# Sort order   : {}\n", period, printable(style_.sort_order));
    } else if (table_.heap) {
      out_.print("# Bytes (approx.): {}\n", period);
    } else {
      out_.print("# Event count (approx.): {}\n", period);
    }
    if (style_.socket) out_.print("# Processor Socket: {}\n", *style_.socket);
    out_.line("#");
  }

  void print_rows(WorkerPool& pool) {
    if (!style_.quiet) print_headings();
    // The first rows have the large graphs, so pieces start small.
    std::vector<size_t> starts{0};
    while (starts.back() < table_.rows.size()) {
      starts.push_back(std::min(table_.rows.size(), starts.back() + std::min<size_t>(1 + starts.back() / 8, 2048)));
    }
    std::vector<std::string> texts(pool.size());
    const auto format = [&](size_t piece, size_t worker) {
      constexpr size_t ahead = 8;
      for (size_t row = starts[piece]; row < starts[piece + 1]; ++row) {
        if (row + ahead < table_.rows.size()) prefetch_cells(table_.rows[row + ahead]);
        append_row(texts[worker], table_.rows[row]);
      }
    };
    pool.for_each_in_order(starts.size() - 1, format,
                           [&](size_t, size_t worker) { out_.write(std::exchange(texts[worker], {})); });
  }

  void print_hierarchy() {
    std::vector<size_t> keys;
    for (const ReportColumns::Column& column : columns_.all()) {
      (column.key() ? levels_ : figures_).push_back(&column);
      if (column.key()) keys.push_back(*column.key());
    }
    if (keys.empty()) return;
    if (!style_.quiet) print_hierarchy_headings();
    print_level(profile::build_hierarchy(table_, keys, query_.layout), 0);
  }

 private:
  static constexpr size_t level_indent = 3;

  bool has_separator() const { return !style_.columns.separator.empty(); }

  bool is_large_enough(const profile::Measures& measures) const {
    if (style_.min_percent == 0) return true;
    const Metric metric = query_.layout.has_children() ? Metric::children : Metric::overhead;
    return percent_of(measures, metric, table_) >= style_.min_percent;
  }

  void print_column_titles() {
    constexpr size_t room_for_dashes = 4;
    std::string titles = "#";
    for (const ReportColumns::Column& column : columns_.all()) {
      const std::string& title = column.title;
      titles += &column == &columns_.all().front() ? " " : columns_.gap();
      titles += title.empty() || title.size() + room_for_dashes > column.width
                    ? fmt::format("{:>{}}", title, column.width)
                    : fmt::format("{:-^{}}", fmt::format(" {} ", title), column.width);
    }
    out_.line(titles);
  }

  void print_headings() {
    if (!table_.part_headings.empty() && !has_separator()) print_column_titles();
    std::string headings = "# ", rules = "# ";
    for (const ReportColumns::Column& column : columns_.all()) {
      if (&column != &columns_.all().front()) {
        headings += columns_.gap();
        rules += columns_.gap();
      }
      columns_.append_heading(headings, column);
      rules.append(column.width, '.');
    }
    out_.line(headings);
    if (!has_separator()) out_.print("{}\n#\n", rules);
  }

  void prefetch_cells(const profile::Row& row) const {
    for (size_t key = 0; key < row.cells.size(); ++key) prefetch_whole(&profile_.cells[key][row.cells[key]]);
  }

  void append_row(std::string& text, const profile::Row& row) const {
    if (!is_large_enough(row.measures)) return;
    for (const ReportColumns::Column& column : columns_.all()) {
      if (&column != &columns_.all().front() || !has_separator()) text += columns_.gap();
      columns_.append_cell(text, column, row, row.measures, &column == &columns_.all().back());
    }
    text += '\n';
    append_call_graph(text, row, table_, profile_, style_.graph);
  }

  size_t figures_indent() const { return has_separator() ? 0 : (levels_.size() - 1) * level_indent; }

  size_t figures_width() const {
    size_t width = figures_indent();
    for (const auto* column : figures_) width += column->width + columns_.gap().size();
    return width;
  }

  void print_hierarchy_headings() {
    std::string headings = "# " + std::string(figures_indent(), ' ');
    for (const auto* column : figures_) {
      columns_.append_heading(headings, *column);
      headings += columns_.gap();
    }
    size_t keys_width = 0;
    const size_t keys_start = headings.size();
    for (size_t level = 0; level < levels_.size(); ++level) {
      headings.append(level ? " / " : "").append(trim(levels_[level]->heading));
      keys_width = std::max(keys_width, level * level_indent + levels_[level]->width);
    }
    keys_width = std::max(keys_width, headings.size() - keys_start);
    const size_t rule = figures_width() - (figures_.empty() ? 0 : columns_.gap().size());
    out_.print("{}\n# {}{}{}\n#\n", headings, std::string(rule, '.'), columns_.gap(), std::string(keys_width, '.'));
  }

  void print_level(std::span<const profile::HierarchyNode> nodes, size_t level) {
    const std::string indent(level * level_indent, ' ');
    if (level > 0 && std::ranges::none_of(nodes, [&](const auto& node) { return is_large_enough(node.measures); })) {
      out_.print("{}{:{}}no entry >= {:.2f}%\n", indent, "", figures_width() + 2, style_.min_percent);
    }
    for (const profile::HierarchyNode& node : nodes) {
      if (!is_large_enough(node.measures)) continue;
      std::string text = indent;
      for (const auto* column : figures_) {
        if (column != figures_.front() || !has_separator()) text += columns_.gap();
        columns_.append_cell(text, *column, *node.row, node.measures, false);
      }
      text.append(figures_indent(), ' ').append(columns_.gap());
      std::string cell;
      columns_.append_cell(cell, *levels_[level], *node.row, node.measures, true);
      text.append(cell, std::min(cell.find_first_not_of(' '), cell.size())) += '\n';
      if (node.children.empty()) append_call_graph(text, *node.row, table_, profile_, style_.graph);
      out_.write(text);
      if (!node.children.empty()) print_level(node.children, level + 1);
    }
  }

  Output& out_;
  const profile::Table& table_;
  const profile::Profile& profile_;
  const profile::Query& query_;
  const ReportStyle& style_;
  ReportColumns columns_;
  std::vector<const ReportColumns::Column*> figures_, levels_;
};

}  // namespace

void print_report(Output& out, const profile::Profile& profile, const profile::Query& query, ReportStyle style,
                  resolve::Recording& recording) {
  style.columns.hidden = name_constant_keys(out, query, style.quiet);
  if (style.hierarchy) style.columns.hidden.clear();
  const std::vector<uint64_t>& lost = recording.counts().lost_samples_by_event;
  if (!style.quiet) out.print("#\n# Total Lost Samples: {}\n#\n", std::reduce(lost.begin(), lost.end()));
  if (const perfdata::Unsampled& unsampled = recording.counts().unsampled; !style.quiet && unsampled.matters()) {
    const bool is_time = unsampled.unit == perfdata::Unsampled::Unit::nanoseconds;
    out.print("# Not sampled: {:.2f}% of the CPU time ({})\n#\n", 100 * unsampled.share(),
              is_time ? fmt::format("{:.3f} s", static_cast<double>(unsampled.missed) / 1e9)
                      : counted(unsampled.missed, "cycle"));
  }
  if (recording.heap() && !style.quiet) out.print("# Heap: {}\n#\n", heap_totals_text(*recording.heap()));
  for (const profile::Table& table : profile.tables) {
    if (table.samples == 0) continue;
    TablePrinter printer(out, table, profile, query, style);
    if (!style.quiet) printer.print_title(recording.metadata().events);
    if (style.hierarchy) {
      printer.print_hierarchy();
    } else {
      printer.print_rows(recording.pool());
    }
    out.write("\n\n");
  }
}

}  // namespace sonde::text
