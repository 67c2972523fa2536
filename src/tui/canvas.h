// A screen in memory. All text passes through it, so no control character can reach a terminal, and views are tested
// without one.
#pragma once
#include <climits>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sonde::tui {

// What a piece of text is. The screen decides how that looks.
enum class Ink : uint8_t {
  plain,
  faint,
  strong,
  hot,
  warm,
  accent,
  kernel,
  source,
  warning,
  title,
  heading,
  selected,
  flame_kernel,
  flame_match,
  flame,  // The first of flame_shades.
};
constexpr int flame_shades = 6;
constexpr int ink_count = static_cast<int>(Ink::flame) + flame_shades;

// By perf's thresholds.
inline Ink ink_of_percent(double percent) { return percent >= 5 ? Ink::hot : percent >= 0.5 ? Ink::warm : Ink::plain; }

class Canvas {
 public:
  struct Spot {
    char32_t character = ' ';  // 0 for the second half of a wide one.
    Ink ink = Ink::plain;
  };

  // Without `is_unicode`, our own lines and arrows become ASCII, and other characters beyond it '?'.
  Canvas(int width, int height, bool is_unicode);

  int width() const { return width_; }
  int height() const { return height_; }
  bool is_unicode() const { return is_unicode_; }
  const Spot& at(int x, int y) const { return spots_[y * width_ + x]; }
  std::string text() const;  // As UTF-8, without the spaces at the ends of lines.

  // Draws UTF-8, as far as fits before `end`. Returns the column after it.
  int put(int x, int y, std::string_view text, Ink ink = Ink::plain, int end = INT_MAX);
  void repeat(int x, int y, int count, std::string_view character, Ink ink = Ink::plain);
  void recolour(int x, int y, int count, Ink ink);
  void paste(const Canvas& other, int x, int y);

  // A bar that fills `share` of `width` columns.
  void put_bar(int x, int y, int width, double share, Ink ink);
  // Along the right edge, from line `y` down, if not all of `total` are shown.
  void put_scroll_bar(int y, size_t first, size_t shown, size_t total);

 private:
  void set(int x, int y, Spot spot);

  int width_;
  int height_;
  bool is_unicode_;
  std::vector<Spot> spots_;
};

// In columns.
int text_width(std::string_view text);
// The longest start and end of the text that fit in `width` columns.
std::string_view text_head(std::string_view text, int width);
std::string_view text_tail(std::string_view text, int width);
// With an ellipsis at its end, if it is too wide.
std::string cut_text(std::string_view text, int width);

// "999", "12.3K", "4.5M".
std::string brief_count(uint64_t count);

}  // namespace sonde::tui
