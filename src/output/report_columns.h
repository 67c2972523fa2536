// The columns of one table of `report --stdio`: their headings, widths and cells.
#pragma once
#include <string>

#include "analysis/profile.h"

namespace sonde::output {

struct ColumnStyle {
  std::string separator;       // If set, it stands between columns, and nowhere else.
  std::vector<size_t> widths;  // Fixed widths, for the first columns.
  std::vector<size_t> hidden;  // Keys that a filter has left one value.
  bool colours = false;
};

class ReportColumns {
 public:
  struct Column {
    analysis::Column source;
    std::string heading;
    size_t width = 0;
    size_t fixed_width = 0;  // From the user. 0 for none.

    const size_t* key() const { return std::get_if<size_t>(&source); }
  };

  ReportColumns(const analysis::Table& table, const analysis::Profile& profile, const analysis::Layout& layout,
                const ColumnStyle& style);

  const std::vector<Column>& all() const { return columns_; }
  std::string_view gap() const { return style_.separator.empty() ? std::string_view("  ") : style_.separator; }

  void append_heading(std::string& out, const Column& column) const;
  void append_cell(std::string& out, const Column& column, const analysis::Row& row, const analysis::Measures& measures,
                   bool is_last) const;

 private:
  size_t key_width(size_t key) const;
  bool shows_addresses() const;
  size_t append_figures(std::string& out, const Column& column, const analysis::Measures& measures) const;

  const analysis::Table& table_;
  const analysis::Profile& profile_;
  const analysis::Layout& layout_;
  const ColumnStyle& style_;
  std::vector<Column> columns_;
};

std::string_view metric_heading(analysis::Metric metric, bool beside_children);

// Of the table's total for that event.
double percent_of(const analysis::Measures& measures, analysis::Metric metric, const analysis::Table& table,
                  size_t member = 0);

}  // namespace sonde::output
