// The columns of one table of `report --stdio`: their headings, widths and cells.
#pragma once
#include <string>

#include "profile/tables/tables.h"

namespace sonde::text {

struct ColumnStyle {
  std::string separator;       // If set, it stands between columns, and nowhere else.
  std::vector<size_t> widths;  // Fixed widths, for the first columns.
  std::vector<size_t> hidden;  // Keys that a filter has left one value.
  bool colours = false;
};

class ReportColumns {
 public:
  struct Column {
    profile::Column source;
    std::string heading;
    std::string title;  // Above the heading, if that names several figures.
    size_t width = 0;
    size_t fixed_width = 0;  // From the user. 0 for none.

    const size_t* key() const { return std::get_if<size_t>(&source); }
  };

  ReportColumns(const profile::Table& table, const profile::Profile& profile, const profile::Layout& layout,
                const ColumnStyle& style);

  const std::vector<Column>& all() const { return columns_; }
  std::string_view gap() const { return style_.separator.empty() ? std::string_view("  ") : style_.separator; }

  void append_heading(std::string& out, const Column& column) const;
  void append_cell(std::string& out, const Column& column, const profile::Row& row, const profile::Measures& measures,
                   bool is_last) const;

 private:
  size_t key_width(size_t key) const;
  bool shows_addresses() const;
  size_t append_figures(std::string& out, const Column& column, const profile::Measures& measures) const;

  const profile::Table& table_;
  const profile::Profile& profile_;
  const profile::Layout& layout_;
  const ColumnStyle& style_;
  std::vector<Column> columns_;
};

std::string_view metric_heading(profile::Metric metric, bool beside_children);
// As opposed to a share.
inline bool is_count(profile::Metric metric) { return metric >= profile::Metric::samples; }
std::string count_text(profile::Metric metric, uint64_t count);

// Of the table's total for that event.
double percent_of(const profile::Measures& measures, profile::Metric metric, const profile::Table& table,
                  size_t member = 0);

}  // namespace sonde::text
