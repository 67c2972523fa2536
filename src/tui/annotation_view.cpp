// A function's instructions and source, with their samples.
#include <cstring>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/annotation/annotation.h"
#include "tui/short_names.h"
#include "tui/views.h"

namespace sonde::tui {
namespace {

using profile::ListingLine;

bool is_instruction(const ListingLine& line) { return line.kind == ListingLine::Kind::instruction; }

std::string_view flow_sign(const ListingLine& line, size_t index) {
  if (line.jump_line != ListingLine::none) return line.jump_line <= index ? "↑" : "↓";
  if (line.flow == image::Flow::back) return "←";
  return line.flow == image::Flow::call || line.callee ? "→" : " ";
}

class AnnotationView : public View {
 public:
  AnnotationView(Browser& browser, profile::Listing listing)
      : browser_(browser),
        scene_(browser.scene()),
        style_(browser.settings().annotation),
        annotation_(std::move(listing)) {
    for (const ListingLine& line : lines())
      widest_bytes_ = std::max(widest_bytes_, 3 * static_cast<int>(line.bytes.size()));
    choose_lines();
  }

  std::string title() const override {
    return shorten_name(whole_name(), std::max(20, width_ / 2)) + " · " + scene_.table_name(scene_.table_index);
  }
  std::string whole_name() const override { return profile::listed_name(*annotation_.listing().function); }

  void update() override {
    const resolve::Function::Identity& function = annotation_.listing().function->identity();
    const auto place_of = [](const profile::SampledCode& code) { return std::pair(code.dso, code.offset); };
    const std::vector<profile::SampledCode>& code = scene_.loaded->code;
    const auto end =
        std::ranges::lower_bound(code, std::pair(function.dso, function.offset + function.size), {}, place_of);
    std::vector<profile::SampledOffset> places;
    for (auto at = std::ranges::lower_bound(code, std::pair(function.dso, function.offset), {}, place_of); at < end;
         ++at)
      places.push_back({at->offset - function.offset, at->event, at->weight});
    std::vector<profile::Weight> totals(scene_.loaded->event_names.size());
    for (size_t member = 0; member < events().size(); ++member)
      totals[events()[member]] = {scene_.table().totals[member].samples, scene_.table().totals[member].period};
    annotation_.count(places, totals);
    hottest_ = annotation_.hottest_lines(events(), style_.percent_type);
    if (!std::exchange(has_started_, true) && !hottest_.empty()) go_to(hottest_.front());
  }

  void move(int64_t lines) override { place_.move(lines, shown_.size()); }

  void draw(Canvas& canvas) override {
    width_ = canvas.width();
    const int top = draw_warnings(canvas) + 1, height = canvas.height() - top;
    draw_headings(canvas, top - 1);
    const bool is_in_sight =
        place_.selected >= place_.first && place_.selected + 1 < place_.first + std::max(height, 0);
    if (std::exchange(wants_centring_, false) && !is_in_sight) place_.centre(height);
    place_.reveal(height, shown_.size());
    const std::optional<size_t> jump = shows_arrows_ ? jump_to_draw() : std::nullopt;
    for (int y = top; y < canvas.height() && place_.first + y - top < shown_.size(); ++y) {
      const size_t index = shown_[place_.first + y - top];
      draw_line(canvas, y, index);
      if (jump) draw_arrow(canvas, y, index, *jump);
      if (index == selected()) canvas.recolour(0, y, canvas.width() - 1, Ink::selected);
    }
    canvas.put_scroll_bar(top, place_.first, std::max(height, 0), shown_.size());
  }

  std::string detail() const override {
    const ListingLine& line = lines()[selected()];
    std::string text =
        fmt::format("{} in the function", counted(annotation_.function_hits(events().front()).samples, "sample"));
    if (!line.file.empty())
      text +=
          fmt::format(" · {}:{}", printable(style_.full_paths ? line.file : base_name(line.file)), line.line_number);
    return fmt::format("{} · {}", text, printable(annotation_.listing().function->identity().dso->path()));
  }

  std::vector<Binding> bindings() override {
    const auto switched = [this](bool& setting) {
      return [this, &setting] {
        setting = !setting;
        choose_lines();
        update();
      };
    };
    const auto next_figure = [this] {
      const bool was_percent = !style_.shows_period && !style_.shows_samples;
      style_.shows_samples = std::exchange(style_.shows_period, was_percent);
    };
    const auto search = [this] {
      browser_.ask({"Search", {}, [this](const std::string& text) {
                      if (!text.empty()) search_ = text;
                      find_next(1);
                    }});
    };
    return {
        {{key::tab},
         "Tab",
         "Go to the next hottest instruction; Shift-Tab to the one before",
         "next hot",
         [this] { go_to_hot(1); }},
        {{key::back_tab}, "", "", "", [this] { go_to_hot(-1); }},
        {{'H'}, "H", "Go to the hottest instruction", "", [this] { go_to_hot(0); }},
        {{key::enter, key::right},
         "Enter",
         "Follow a jump or call, or return at a return",
         "follow",
         [this] { follow(); }},
        {{key::left, key::escape, key::backspace},
         "←",
         "Go back to the jump or call that was followed",
         "return",
         [this] { go_back(); }},
        {{'s'}, "s", "Hide or show the source", "source", switched(browser_.settings().shows_source)},
        {{'j'}, "j", "Hide or show the arrow of the jump or loop", "", switched(shows_arrows_)},
        {{'k'}, "k", "Hide or show line numbers", "", switched(shows_line_numbers_)},
        {{'o'}, "o", "Show addresses, or offsets", "", switched(shows_addresses_)},
        {{'r'}, "r", "Show or hide the bytes of instructions", "", switched(style_.shows_bytes)},
        {{'t'}, "t", "Show percentages, periods or numbers of samples", "", next_figure},
        {{'p'},
         "p",
         "Percentages of the function, or of the whole profile",
         "",
         switched(style_.percent_type.is_global)},
        {{'b'}, "b", "Percentages by period, or by number of samples", "", switched(style_.percent_type.by_period)},
        {{'/'}, "/", "Search; n for the next match, N for the one before", "search", search},
        {{'n'}, "", "", "", [this] { find_next(1); }},
        {{'N'}, "", "", "", [this] { find_next(-1); }},
        {{'>'}, "< >", "Scroll long lines sideways", "", [this] { scrolled_ += scroll_step; }},
        {{'<'}, "", "", "", [this] { scrolled_ = std::max(0, scrolled_ - scroll_step); }},
        {{'e'}, "e", "Go to the next event", "", [this] { browser_.switch_event(1); }},
    };
  }

 private:
  static constexpr int percent_column = 8, count_column = 13, bar_column = 6, scroll_step = 20;

  std::span<const ListingLine> lines() const { return annotation_.lines(); }
  const std::vector<uint32_t>& events() const { return scene_.table().events; }
  size_t selected() const { return shown_[place_.selected]; }

  void choose_lines() {
    const size_t kept = shown_.empty() ? 0 : selected(), distance = place_.selected - place_.first;
    shown_.clear();
    for (size_t index = 0; index < lines().size(); ++index) {
      if (browser_.settings().shows_source || is_instruction(lines()[index])) shown_.push_back(index);
    }
    go_to(kept);
    place_.first = place_.selected - std::min(distance, place_.selected);
  }

  void go_to(size_t index) {
    place_.selected = std::min<size_t>(std::ranges::lower_bound(shown_, index) - shown_.begin(), shown_.size() - 1);
    wants_centring_ = true;
  }

  void go_to_hot(int step) {
    if (hottest_.empty()) return browser_.say("This function has no samples");
    const size_t rank = std::ranges::find(hottest_, selected()) - hottest_.begin();
    go_to(hottest_[step == 0 || rank == hottest_.size() ? 0 : (rank + hottest_.size() + step) % hottest_.size()]);
  }

  void follow() {
    const ListingLine& line = lines()[selected()];
    if (line.jump_line != ListingLine::none) {
      jumps_followed_.push_back(selected());
      go_to(line.jump_line);
    } else if (line.callee) {
      browser_.annotate({line.callee->identity().dso, line.callee->identity().offset});
    } else if (is_instruction(line) && line.flow == image::Flow::back) {
      browser_.close();
    } else {
      browser_.say(line.flow == image::Flow::next ? "This is not a jump or a call" : "Where this goes is not known");
    }
  }

  void go_back() {
    if (jumps_followed_.empty()) return browser_.close();
    go_to(jumps_followed_.back());
    jumps_followed_.pop_back();
  }

  const std::string& text_of(const ListingLine& line) const {
    return is_instruction(line) && !shows_addresses_ ? line.short_text : line.text;
  }

  void find_next(int step) {
    if (search_.empty()) return browser_.say("/ starts a search");
    for (size_t tried = 0, at = place_.selected; tried < shown_.size(); ++tried) {
      at = (at + shown_.size() + step) % shown_.size();
      if (::strcasestr(text_of(lines()[shown_[at]]).c_str(), search_.c_str())) return go_to(shown_[at]);
    }
    browser_.say("No line holds " + search_);
  }

  // The selected jump, or else the one that closes the innermost loop around the selection.
  std::optional<size_t> jump_to_draw() const {
    if (lines()[selected()].jump_line != ListingLine::none) return selected();
    std::optional<size_t> found;
    for (size_t index = selected(); index < lines().size(); ++index) {
      const uint32_t target = lines()[index].jump_line;
      if (target <= selected() && (!found || index - target < *found - lines()[*found].jump_line)) found = index;
    }
    return found;
  }

  int figure_width() const { return style_.shows_period ? count_column : percent_column; }
  int figures_end() const { return figure_width() * static_cast<int>(events().size()); }
  int address_x() const { return figures_end() + 1 + (width_ >= 100 ? bar_column + 1 : 0); }
  std::string address_text(uint64_t offset) const {
    if (annotation_.listing().is_script)
      return std::to_string(annotation_.lines()[annotation_.line_at(offset)].line_number);
    return fmt::format("{:x}", offset + (shows_addresses_ ? annotation_.listing().address : 0));
  }
  int arrow_x() const {
    return address_x() + std::max(5, text_width(address_text(annotation_.listing().function->identity().size)) + 1) + 1;
  }
  int text_x() const { return arrow_x() + 5; }

  int draw_warnings(Canvas& canvas) const {
    const std::vector<Error>& warnings = annotation_.listing().warnings;
    if (warnings.empty() || !browser_.settings().shows_source) return 0;
    // The end of it says what is wrong, so a long path gives way.
    const std::string text = printable(warnings.front().summary());
    const int room = canvas.width() - 2;
    canvas.put(1, 0,
               text_width(text) <= room
                   ? text
                   : fmt::format("{}…{}", text_head(text, room / 3), text_tail(text, room - room / 3 - 1)),
               Ink::warning);
    return 1;
  }

  void draw_headings(Canvas& canvas, int y) const {
    const std::string_view figure = style_.shows_period             ? "Period"
                                    : style_.shows_samples          ? "Samples"
                                    : style_.percent_type.is_global ? "Of all"
                                                                    : "Percent";
    canvas.put(0, y, fmt::format("{:>{}}", figure, figure_width()));
    canvas.put(text_x(), y, browser_.settings().shows_source ? "Source and instructions" : "Instructions");
    canvas.recolour(0, y, canvas.width(), Ink::heading);
  }

  void draw_figures(Canvas& canvas, int y, size_t index) const {
    for (size_t member = 0; member < events().size(); ++member) {
      const profile::Weight hits = annotation_.hits(index, events()[member]);
      if (hits.samples == 0 && hits.period == 0) continue;
      const double percent = annotation_.percent(index, events()[member], style_.percent_type);
      const std::string text = style_.shows_period    ? fmt::to_string(hits.period)
                               : style_.shows_samples ? fmt::to_string(hits.samples)
                                                      : fmt::format("{:.2f}%", percent);
      canvas.put(figure_width() * static_cast<int>(member + 1) - text_width(text), y, text, ink_of_percent(percent));
      if (member == 0)
        canvas.put_bar(figures_end() + 1, y, std::max(0, address_x() - figures_end() - 2), percent / 100,
                       ink_of_percent(percent));
    }
  }

  void draw_line(Canvas& canvas, int y, size_t index) const {
    const ListingLine& line = lines()[index];
    int x = text_x();
    Ink ink = line.kind == ListingLine::Kind::source ? Ink::source : Ink::faint;
    if (is_instruction(line)) {
      draw_figures(canvas, y, index);
      const std::string address = address_text(line.offset) + (line.is_jump_target ? ":" : " ");
      canvas.put(arrow_x() - 1 - text_width(address), y, address, line.is_jump_target ? Ink::plain : Ink::faint);
      canvas.put(x - 2, y, flow_sign(line, index), Ink::accent);
      x += 2;
      if (style_.shows_bytes) {
        for (size_t i = 0; i < line.bytes.size(); ++i)
          canvas.put(x + 3 * static_cast<int>(i), y, fmt::format("{:02x}", std::to_integer<int>(line.bytes[i])),
                     Ink::faint);
        x += widest_bytes_ + 1;
      }
      ink = ink_of_percent(annotation_.percent(index, events().front(), style_.percent_type));
    } else if (line.kind == ListingLine::Kind::source && shows_line_numbers_ && line.line_number > 0) {
      const std::string number = fmt::format("L{} ", line.line_number);
      canvas.put(arrow_x() - 1 - text_width(number), y, number, Ink::source);
    }
    const int room = canvas.width() - 1 - x;
    const std::string_view text = std::string_view(text_of(line)).substr(text_head(text_of(line), scrolled_).size());
    const size_t name = line.callee && !shows_addresses_ && scrolled_ == 0
                            ? text.find_first_not_of(' ', line.mnemonic_size)
                            : std::string_view::npos;
    if (name == std::string_view::npos) {
      canvas.put(x, y, cut_text(text, room), ink);
    } else {
      canvas.put(canvas.put(x, y, text.substr(0, name), ink), y,
                 shorten_name(text.substr(name), room - static_cast<int>(name)), ink);
    }
  }

  void draw_arrow(Canvas& canvas, int y, size_t index, size_t jump) const {
    const size_t target = lines()[jump].jump_line;
    const auto [first, last] = std::minmax(jump, target);
    if (index < first || index > last) return;
    const Ink ink = jump == selected() ? Ink::accent : Ink::faint;
    canvas.put(arrow_x(), y, index == first ? "┌" : index == last ? "└" : "│", ink);
    if (index == first || index == last) canvas.put(arrow_x() + 1, y, index == target ? "─▶" : "──", ink);
  }

  Browser& browser_;
  const Scene& scene_;
  text::AnnotationStyle& style_;
  profile::Annotation annotation_;
  std::vector<size_t> shown_;  // Indices of lines.
  std::vector<size_t> hottest_;
  std::vector<size_t> jumps_followed_;
  ListCursor place_;
  std::string search_;
  int width_ = 80;
  int widest_bytes_ = 0;
  int scrolled_ = 0;  // Columns of the text.
  bool has_started_ = false;
  bool wants_centring_ = false;
  bool shows_arrows_ = true;
  bool shows_line_numbers_ = true;
  bool shows_addresses_ = false;
};

}  // namespace

std::unique_ptr<View> make_annotation_view(Browser& browser, profile::Listing listing) {
  return std::make_unique<AnnotationView>(browser, std::move(listing));
}

}  // namespace sonde::tui
