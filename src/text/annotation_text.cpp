#include "text/annotation_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "text/record_text.h"
#include "text/table_title.h"

namespace sonde::text {
namespace {

using profile::ListingLine;

// Less than this share makes no line hot.
constexpr double min_hot_percent = 0.5;

class AnnotationPrinter {
 public:
  AnnotationPrinter(const profile::Annotation& annotation, const profile::Table& table, const AnnotationStyle& style)
      : annotation_(annotation),
        table_(table),
        style_(style),
        function_(*annotation.listing().function),
        column_width_(style.shows_period ? 12 : 8),
        figures_width_(column_width_ * table.events.size()) {}

  std::string print(const perfdata::EventTable& events) && {
    if (style_.lists_hot_lines) add_hot_lines();
    style_.is_compact && !annotation_.listing().is_script ? add_compact_listing(events) : add_listing(events);
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  std::string dso_path() const { return printable(function_.identity().dso->path()); }
  const char* heading() const { return style_.shows_period ? "Period" : style_.shows_samples ? "Samples" : "Percent"; }

  std::string place_text(std::string_view file, uint32_t line) const {
    return fmt::format("{}:{}", file.empty() ? "??" : printable(style_.full_paths ? file : base_name(file)), line);
  }

  double heat_of(size_t line) const {
    double heat = 0;
    for (const uint32_t event : table_.events)
      heat = std::max(heat, annotation_.percent(line, event, style_.percent_type));
    return heat;
  }

  void add_coloured(std::string_view text, double percent) {
    const bool is_coloured = style_.colours && percent > min_hot_percent;
    add("{}{}{}", !is_coloured ? "" : percent < 5 ? "\033[32m" : "\033[31m", text, is_coloured ? "\033[m" : "");
  }

  void add_figures(size_t line, std::string_view before, std::string_view after) {
    for (const uint32_t event : table_.events) {
      const profile::Weight hits = annotation_.hits(line, event);
      const double percent = annotation_.percent(line, event, style_.percent_type);
      const std::string figure = style_.shows_period    ? std::to_string(hits.period)
                                 : style_.shows_samples ? std::to_string(hits.samples)
                                                        : fmt::format("{:.2f}", percent);
      add_coloured(fmt::format("{}{:>{}}{}", before, figure, column_width_ - 1, after), percent);
    }
  }

  void add_hot_lines() {
    add("\nSorted summary for file {}\n{:-<46}\n\n", dso_path(), "");
    const size_t start = text_.size();
    for (const profile::HotSourceLine& line : annotation_.hottest_source_lines(table_.events, style_.percent_type)) {
      if (std::ranges::max(line.percents) <= min_hot_percent) break;
      for (const double percent : line.percents) add_coloured(fmt::format(" {:7.2f}", percent), percent);
      add(" {}\n", place_text(line.file, line.line_number));
    }
    if (text_.size() == start) add(" No line has more than {}%\n", min_hot_percent);
  }

  std::string bytes_text(const ListingLine& line) const {
    return style_.shows_bytes ? fmt::format("{:<23} ", hex_bytes(line.bytes)) : "";
  }

  static std::string mark_text(const ListingLine& line) {
    return fmt::format("{:{}}// {}", "", line.depth - (line.depth > 0), line.text);
  }

  void add_script_lines() {
    const std::span<const ListingLine> lines = annotation_.lines();
    add("{0:{1}} :\n{0:{1}} : {2}, in {3}\n", "", figures_width_, profile::listed_name(function_),
        lines.front().file.empty() ? "no file" : printable(lines.front().file));
    for (size_t index = 0; index < lines.size(); ++index) {
      const bool is_sampled = heat_of(index) > 0;
      if (index == 0 && !is_sampled) continue;
      is_sampled ? add_figures(index, " ", "") : add("{:{}}", "", figures_width_);
      add(" : {:>5}  {}\n", index == 0 ? "" : std::to_string(lines[index].line_number), lines[index].text);
    }
  }

  void add_listing(const perfdata::EventTable& events) {
    const std::string path = dso_path();
    const size_t start = text_.size();
    add(" {:<{}}|\tSource code & Disassembly of {} for {} ({} samples, percent: {})\n", heading(), figures_width_,
        style_.full_paths ? std::string_view(path) : base_name(path), events_title(table_, events),
        annotation_.function_hits(table_.events.front()).samples, style_.percent_type.name());
    add("{:-<{}}\n", "", text_.size() - start + 4);
    const profile::Listing& listing = annotation_.listing();
    if (listing.is_script) return add_script_lines();
    add("{0:{1}} :\n{0:{1}} :      {2:016x} <{3}>:\n", "", figures_width_, listing.address,
        profile::listed_name(function_));
    const size_t address_width = fmt::formatted_size("{:x}", listing.address + function_.identity().size) + 2;
    for (size_t index = 0; index < listing.lines.size(); ++index) {
      const ListingLine& line = listing.lines[index];
      if (line.kind == ListingLine::Kind::source) {
        add("{:{}} : {:<4} {}\n", "", figures_width_, line.line_number, trim(line.text));
      } else if (line.kind == ListingLine::Kind::inline_mark) {
        add("{:{}} :      {}\n", "", figures_width_, mark_text(line));
      } else {
        add_figures(index, " ", "");
        add(" : {:{}x}:   {}{}", listing.address + line.offset, address_width, bytes_text(line), line.text);
        if (style_.lists_hot_lines && line.line_number != 0 && heat_of(index) > min_hot_percent) {
          add(" // {}", place_text(line.file, line.line_number));
        }
        text_ += '\n';
      }
    }
  }

  void add_compact_title(const perfdata::EventTable& events) {
    uint64_t period = 0;
    for (const profile::Weight& total : table_.totals) period += total.period;
    const perfdata::Attr& attr = events[table_.events.front()].attr;
    add("{}, {}Event count (approx.): {}, [percent: {}]\n", samples_title(table_.samples, table_, events),
        attr.freq ? fmt::format("{} Hz, ", attr.sample_period) : "", period, style_.percent_type.name());
    add("{}() {}\n", profile::listed_name(function_), dso_path());
  }

  static const char* arrow_of(const ListingLine& line, size_t index) {
    if (line.flow == image::Flow::next) return " ";
    if (line.flow == image::Flow::back) return "←";
    if (line.jump_line == ListingLine::none) return "→";
    return line.jump_line > index ? "↓" : "↑";
  }

  void add_compact_listing(const perfdata::EventTable& events) {
    add_compact_title(events);
    const std::span<const ListingLine> lines = annotation_.lines();
    const size_t offset_width = fmt::formatted_size("{:x}", function_.identity().size) + 1;
    const uint32_t mnemonic_width = std::ranges::max(lines, {}, &ListingLine::mnemonic_size).mnemonic_size;
    for (size_t index = 0; index < lines.size(); ++index) {
      const ListingLine& line = lines[index];
      if (heat_of(index) > 0) {
        add_figures(index, "", " ");
      } else {
        add("{:<{}}", index == 0 ? heading() : "", figures_width_);
      }
      add("{:>{}} ", line.is_jump_target ? fmt::format("{:x}:", line.offset) : "", offset_width + 1);
      if (line.kind != ListingLine::Kind::instruction) {
        add("{}\n", line.kind == ListingLine::Kind::source ? std::string(trim(line.text)) : mark_text(line));
        continue;
      }
      const std::string_view text = line.short_text, operands = trim(text.substr(line.mnemonic_size));
      add("{} {}{:<{}}{}\n", arrow_of(line, index), bytes_text(line), text.substr(0, line.mnemonic_size),
          operands.empty() ? line.mnemonic_size : mnemonic_width + 1, operands);
    }
  }

  const profile::Annotation& annotation_;
  const profile::Table& table_;
  const AnnotationStyle& style_;
  const resolve::Function& function_;
  size_t column_width_;
  size_t figures_width_;
  std::string text_;
};

}  // namespace

std::string annotation_text(const profile::Annotation& annotation, const profile::Table& table,
                            const perfdata::EventTable& events, const AnnotationStyle& style) {
  return AnnotationPrinter(annotation, table, style).print(events);
}

}  // namespace sonde::text
