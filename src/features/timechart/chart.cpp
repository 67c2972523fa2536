#include "features/timechart/chart.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include <fmt/format.h>

#include "cli/quantity_text.h"

namespace sonde::features {
namespace {

struct StretchLook {
  std::string_view name, colour;
};
constexpr StretchLook stretch_looks[] = {
    {"running", "#3b6fd4"}, {"highlighted", "#c026d3"}, {"waiting for a CPU", "#f2c230"},
    {"blocked", "#d9412e"}, {"idle", "#b9d9c2"},        {"frequency", "#7a8794"},
    {"read", "#3b6fd4"},    {"write", "#1f9e89"},       {"sync", "#8d5a2b"},
    {"receive", "#8e6bd8"}, {"send", "#ef8a2b"},        {"poll", "#c3c9d0"},
    {"failed", "#d9412e"},
};

// Only ASCII is left, so no name can make the file ill-formed.
std::string chart_text(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      safe += fmt::format("&#{};", static_cast<int>(c));
    } else if (c == '\n' || (c >= ' ' && c <= '~')) {
      safe += c;
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return safe;
}

class ChartPainter {
 public:
  ChartPainter(Output& out, const Chart& chart, uint32_t width)
      : out_(out),
        chart_(chart),
        width_(width),
        span_(static_cast<double>(std::max<uint64_t>(chart.end - chart.start, 1))) {}

  void paint() {
    out_.print(
        "<?xml version=\"1.0\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" "
        "viewBox=\"0 0 {0} {1}\" font-family=\"sans-serif\" font-size=\"11\">\n<style>\n",
        label_width + width_ + 30, y_of(chart_.rows.size()) + 10);
    for (size_t kind = 0; kind < std::size(stretch_looks); ++kind)
      out_.print(".k{}{{fill:{}}}\n", kind, stretch_looks[kind].colour);
    out_.write(
        ".grid{stroke:#dde1e6}\n.wake{stroke:#333;stroke-width:0.15;opacity:0.5}\n</style>\n<rect width=\"100%\" "
        "height=\"100%\" fill=\"white\"/>\n");
    paint_legend();
    paint_axis();
    for (size_t row = 0; row < chart_.rows.size(); ++row) paint_row(chart_.rows[row], y_of(row));
    paint_wakeups();
    out_.line("</svg>");
  }

 private:
  static constexpr uint32_t label_width = 170, row_height = 16, top = 50;
  // The browser's zoom shows what is narrower than a pixel, but finer than this would only make the file huge.
  static constexpr double finest = 0.1;

  double x_of(uint64_t time) const {
    return label_width + static_cast<double>(time - std::min(time, chart_.start)) / span_ * width_;
  }
  static size_t y_of(size_t row) { return top + row * (row_height + 4); }

  void paint_legend() {
    std::set<size_t> kinds;
    for (const ChartRow& row : chart_.rows) {
      for (const Stretch& stretch : row.stretches) kinds.insert(static_cast<size_t>(stretch.kind));
    }
    size_t x = label_width;
    for (const size_t kind : kinds) {
      out_.print("<rect class=\"k{}\" x=\"{}\" y=\"8\" width=\"12\" height=\"12\"/><text x=\"{}\" y=\"18\">{}</text>\n",
                 kind, x, x + 16, stretch_looks[kind].name);
      x += 36 + 6 * stretch_looks[kind].name.size();
    }
  }

  void paint_axis() {
    const double least = std::max(span_ * 80 / width_, 1.0);
    double step = std::pow(10, std::floor(std::log10(least)));
    step *= step >= least ? 1 : 2 * step >= least ? 2 : 5 * step >= least ? 5 : 10;
    out_.print("<text x=\"4\" y=\"40\">from {:.6f} s</text>\n", static_cast<double>(chart_.start) / 1e9);
    for (int tick = 0; tick * step <= span_; ++tick) {
      out_.print(
          "<line class=\"grid\" x1=\"{0:.1f}\" x2=\"{0:.1f}\" y1=\"44\" y2=\"{1}\"/><text x=\"{0:.1f}\" y=\"40\" "
          "text-anchor=\"middle\">{2}</text>\n",
          label_width + tick * step / span_ * width_, y_of(chart_.rows.size()),
          tick ? duration_text(tick * step) : "0");
    }
  }

  void paint_row(const ChartRow& row, size_t y) {
    out_.print("<g><text x=\"4\" y=\"{}\">{}</text>\n", y + 12, chart_text(row.label));
    for (std::span<const Stretch> rest = row.stretches; !rest.empty();) {
      // Of those that share the finest step, the longest stands for all.
      const double x = x_of(rest.front().start);
      size_t count = 1;
      while (count < rest.size() && x_of(rest[count].end) - x < finest) ++count;
      const Stretch& shown =
          *std::ranges::max_element(rest.first(count), {}, [](const Stretch& each) { return each.end - each.start; });
      const auto kind = static_cast<size_t>(shown.kind);
      const std::string& note = chart_.notes[shown.note];
      out_.print(
          "<rect class=\"k{}\" x=\"{:.2f}\" y=\"{:.1f}\" width=\"{:.2f}\" height=\"{:.1f}\"><title>{}, "
          "{}{}{}{}</title></rect>\n",
          kind, x, static_cast<double>(y) + row_height * (1 - shown.height),
          std::max(x_of(rest[count - 1].end) - x, finest), row_height * shown.height, stretch_looks[kind].name,
          duration_text(static_cast<double>(shown.end - shown.start)),
          count > 1 ? fmt::format(", and {} more", count - 1) : "", note.empty() ? "" : ": ", chart_text(note));
      rest = rest.subspan(count);
    }
    out_.line("</g>");
  }

  void paint_wakeups() {
    std::vector<double> last_x(chart_.rows.size());
    for (const Chart::Wakeup& wakeup : chart_.wakeups) {
      const double x = x_of(wakeup.time);
      if (last_x[wakeup.to] > 0 && x - last_x[wakeup.to] < 1) continue;
      last_x[wakeup.to] = x;
      out_.print("<line class=\"wake\" x1=\"{0:.2f}\" x2=\"{0:.2f}\" y1=\"{1}\" y2=\"{2}\"/>\n", x,
                 y_of(wakeup.from) + row_height / 2, y_of(wakeup.to) + row_height / 2);
    }
  }

  Output& out_;
  const Chart& chart_;
  uint32_t width_;
  double span_;
};

}  // namespace

void write_chart_svg(Output& out, const Chart& chart, uint32_t width) { ChartPainter(out, chart, width).paint(); }

}  // namespace sonde::features
