#include "tui/popups.h"

#include "base/text.h"
#include "tui/browser.h"

namespace sonde::tui {
namespace {

constexpr int box_margin = 2;  // The border and a space.

// Draws the lines in a box in the middle, from `first` on. `selected` may be beyond them.
void draw_box(Canvas& canvas, std::string_view title, std::span<const std::string> lines, size_t first,
              size_t selected) {
  int inner = text_width(title) + 2;
  for (const std::string& line : lines) inner = std::max(inner, text_width(line));
  Canvas box(std::min(canvas.width(), inner + 2 * box_margin),
             static_cast<int>(std::min<size_t>(canvas.height(), lines.size() + 2)), canvas.is_unicode());
  const int right = box.width() - 1, bottom = box.height() - 1;
  for (const int y : {0, bottom}) box.repeat(0, y, right, "─", Ink::accent);
  box.put(0, 0, "┌", Ink::accent);
  box.put(right, 0, "┐", Ink::accent);
  box.put(0, bottom, box.is_unicode() ? "└" : "+", Ink::accent);
  box.put(right, bottom, "┘", Ink::accent);
  box.put(box_margin, 0, " " + std::string(title) + " ", Ink::strong, right);
  for (int y = 1; y < bottom; ++y) {
    const size_t line = first + y - 1;
    for (const int x : {0, right}) box.put(x, y, "│", Ink::accent);
    box.put(box_margin, y, cut_text(lines[line], box.width() - 2 * box_margin));
    if (line == selected) box.recolour(1, y, right - 1, Ink::selected);
  }
  if (first + std::max(0, bottom - 1) < lines.size()) box.put(right - 10, bottom, " ↓ more ", Ink::strong);
  canvas.paste(box, (canvas.width() - box.width()) / 2, (canvas.height() - box.height()) / 2);
}

class Menu : public View {
 public:
  Menu(Browser& browser, std::string title, std::vector<Choice> choices, size_t selected)
      : browser_(browser), title_(std::move(title)), choices_(std::move(choices)), place_{selected} {}

  std::string title() const override { return title_; }
  bool is_popup() const override { return true; }
  void move(int64_t lines) override { place_.move(lines, choices_.size()); }

  void draw(Canvas& canvas) override {
    std::vector<std::string> lines;
    std::ranges::transform(choices_, std::back_inserter(lines), &Choice::text);
    place_.reveal(canvas.height() - 2, lines.size());
    draw_box(canvas, title_, lines, place_.first, place_.selected);
  }

  std::vector<Binding> bindings() override {
    const auto choose = [this] {
      browser_.close();
      choices_[place_.selected].act();
    };
    return {{{key::enter, key::right}, "Enter", "Choose", "choose", choose}};
  }

 private:
  Browser& browser_;
  std::string title_;
  std::vector<Choice> choices_;
  ListCursor place_;
};

// Breaks after a space where there is one in the second half of the line.
std::vector<std::string> wrap_lines(std::string_view text, int width) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    std::string_view rest = take_until(text, '\n');
    do {
      std::string_view line = text_head(rest, std::max(width, 2));
      const size_t space = line.rfind(' ');
      if (line.size() < rest.size() && space != std::string_view::npos && space > line.size() / 2)
        line = line.substr(0, space + 1);
      lines.emplace_back(line);
      rest.remove_prefix(line.size());
    } while (!rest.empty());
  }
  return lines;
}

class TextBox : public View {
 public:
  TextBox(Browser& browser, std::string title, std::string text)
      : browser_(browser), title_(std::move(title)), text_(std::move(text)) {}

  std::string title() const override { return title_; }
  bool is_popup() const override { return true; }
  void move(int64_t lines) override { first_ = std::max<int64_t>(0, first_ + lines); }

  void draw(Canvas& canvas) override {
    const std::vector<std::string> lines = wrap_lines(text_, canvas.width() - 2 * box_margin);
    first_ = std::max<int64_t>(0, std::min(first_, std::ssize(lines) - std::max(0, canvas.height() - 2)));
    draw_box(canvas, title_, lines, first_, SIZE_MAX);
  }

  std::vector<Binding> bindings() override {
    return {{{key::enter, 'w', 'h', '?', 'l'}, "Enter", "Close", "", [this] { browser_.close(); }}};
  }

 private:
  Browser& browser_;
  std::string title_;
  std::string text_;
  int64_t first_ = 0;
};

}  // namespace

std::unique_ptr<View> make_menu(Browser& browser, std::string title, std::vector<Choice> choices, size_t selected) {
  return std::make_unique<Menu>(browser, std::move(title), std::move(choices), selected);
}

std::unique_ptr<View> make_text_box(Browser& browser, std::string title, std::string text) {
  return std::make_unique<TextBox>(browser, std::move(title), std::move(text));
}

}  // namespace sonde::tui
