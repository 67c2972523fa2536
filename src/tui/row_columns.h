// The columns of the browser's table, fitted to the width of the screen.
#pragma once
#include "text/report_columns.h"
#include "tui/canvas.h"
#include "tui/scene.h"

namespace sonde::tui {

// One line of the table. In a hierarchy it stands for several rows, and shows one key of them.
struct TableLine {
  const profile::Row* row;
  const profile::Measures* measures;
  uint32_t level = 0;
  uint64_t parent = 0;  // Stands for the line that it is under.
};

class RowColumns {
 public:
  // The widths suit `sample`. With `nested_keys`, those share one column. The first `skipped_keys` are scrolled away.
  RowColumns(const Scene& scene, const text::ColumnStyle& style, std::span<const size_t> nested_keys,
             std::span<const TableLine> sample, size_t skipped_keys, int width);

  void draw_headings(Canvas& canvas, int y) const;
  // `totals` gives what the percentages are of.
  void draw(Canvas& canvas, int y, const TableLine& line, const profile::Table& totals) const;

 private:
  struct Column {
    profile::Column source;
    size_t member = 0;
    std::string heading;
    int width = 0;
    int x = 0;

    const size_t* key() const { return std::get_if<size_t>(&source); }
  };

  void add_figures(profile::Metric metric, std::span<const TableLine> sample);
  void add_key(size_t key, std::span<const TableLine> sample);
  void fit(int width);
  std::string key_text(const TableLine& line, size_t key) const;
  void draw_key(Canvas& canvas, int x, int y, int width, const TableLine& line, size_t key) const;

  const Scene& scene_;
  std::span<const size_t> nested_keys_;
  std::vector<Column> columns_;
  int bar_width_ = 0;
};

}  // namespace sonde::tui
