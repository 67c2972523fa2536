#include "tui/canvas.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cwchar>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::tui {
namespace {

constexpr std::u32string_view own_glyphs = U"…·▸▾│─├└┌┐┘┃▏▎▍▌▋▊▉█↑↓→←›▶";
constexpr std::string_view ascii_glyphs = "~|+-|-|`+++#|  #####^v><>>";
static_assert(own_glyphs.size() == ascii_glyphs.size());

bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

struct Glyph {
  char32_t character;
  int width;
};

// Removes one character from the text. Whatever a terminal could take for a command, or is not UTF-8, becomes '?'.
Glyph take_glyph(std::string_view& text) {
  constexpr Glyph unknown{'?', 1};
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead < ' ' || lead == 0x7f ? unknown : Glyph{lead, 1};
  const int size = std::countl_one(lead);
  if (size < 2 || size > 4) return unknown;
  char32_t character = lead & (0x7f >> size);
  for (int i = 1; i < size; ++i, text.remove_prefix(1)) {
    if (text.empty() || !continues_character(text.front())) return unknown;
    character = character << 6 | (text.front() & 0x3f);
  }
  if (own_glyphs.find(character) != std::u32string_view::npos) return {character, 1};
  // Characters without a width include those that turn the direction of the text.
  const int width = character < 0xa0 ? 0 : ::wcwidth(static_cast<wchar_t>(character));
  return width > 0 ? Glyph{character, width} : unknown;
}

}  // namespace

Canvas::Canvas(int width, int height, bool is_unicode)
    : width_(std::max(width, 0)),
      height_(std::max(height, 0)),
      is_unicode_(is_unicode),
      spots_(static_cast<size_t>(width_) * height_) {}

std::string Canvas::text() const {
  std::string text;
  for (int y = 0; y < height_; ++y) {
    for (int x = 0; x < width_; ++x) {
      if (at(x, y).character) append_utf8(text, at(x, y).character);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

// Half of a wide character cannot be shown.
void Canvas::set(int x, int y, Spot spot) {
  if (x < 0 || x >= width_ || y < 0 || y >= height_) return;
  Spot* place = &spots_[y * width_ + x];
  if (spot.character && !place->character && x > 0) place[-1].character = ' ';
  if (x + 1 < width_ && !place[1].character) place[1].character = ' ';
  *place = spot;
}

int Canvas::put(int x, int y, std::string_view text, Ink ink, int end) {
  while (!text.empty()) {
    auto [character, width] = take_glyph(text);
    if (x + width > std::min(end, width_)) break;
    if (!is_unicode_ && character >= 0x80) {
      const size_t own = own_glyphs.find(character);
      character = own == std::u32string_view::npos ? '?' : ascii_glyphs[own];
    }
    set(x, y, {character, ink});
    if (width > 1) set(x + 1, y, {is_unicode_ && x >= 0 ? U'\0' : U'?', ink});
    x += width;
  }
  return x;
}

void Canvas::repeat(int x, int y, int count, std::string_view character, Ink ink) {
  for (int i = 0; i < count; ++i) put(x + i, y, character, ink);
}

void Canvas::recolour(int x, int y, int count, Ink ink) {
  if (y < 0 || y >= height_) return;
  for (int i = std::max(x, 0); i < std::min(x + count, width_); ++i) spots_[y * width_ + i].ink = ink;
}

void Canvas::paste(const Canvas& other, int x, int y) {
  for (int row = 0; row < other.height_; ++row) {
    for (int column = 0; column < other.width_; ++column) set(x + column, y + row, other.at(column, row));
  }
}

void Canvas::put_bar(int x, int y, int width, double share, Ink ink) {
  constexpr std::string_view parts[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<int>(std::lround(std::clamp(share, 0.0, 1.0) * width * 8));
  repeat(x, y, eighths / 8, "█", ink);
  if (is_unicode_ || eighths % 8 >= 4) put(x + eighths / 8, y, parts[eighths % 8], ink);
}

void Canvas::put_scroll_bar(int y, size_t first, size_t shown, size_t total) {
  if (shown >= total || y >= height_) return;
  const size_t track = height_ - y, size = std::max<size_t>(1, track * shown / total);
  const size_t start = std::min(track - size, first * (track - size) / (total - shown));
  for (size_t i = 0; i < size; ++i) put(width_ - 1, y + static_cast<int>(start + i), "┃", Ink::faint);
}

int text_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) width += take_glyph(text).width;
  return width;
}

std::string_view text_head(std::string_view text, int width) {
  std::string_view rest = text;
  for (std::string_view next = rest; !next.empty(); rest = next) {
    width -= take_glyph(next).width;
    if (width < 0) break;
  }
  return text.substr(0, text.size() - rest.size());
}

std::string_view text_tail(std::string_view text, int width) {
  for (int excess = text_width(text) - width; excess > 0 && !text.empty();) excess -= take_glyph(text).width;
  return text;
}

std::string cut_text(std::string_view text, int width) {
  if (text_head(text, width).size() == text.size()) return std::string(text);
  return width < 1 ? std::string() : std::string(text_head(text, width - 1)) + "…";
}

std::string brief_count(uint64_t count) {
  if (count < 10'000) return fmt::to_string(count);
  auto value = static_cast<double>(count) / 1000;
  size_t unit = 0;
  for (; value >= 999.95; ++unit) value /= 1000;
  return fmt::format("{:.1f}{}", value, "KMGTPE"[unit]);
}

}  // namespace sonde::tui
