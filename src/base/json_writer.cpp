#include "base/json_writer.h"

#include <cmath>

#include <fmt/format.h>

namespace sonde {
namespace {

// Removes from `rest`, which starts outside ASCII, a character or as much as could have begun one. Gives the
// character, or else U+FFFD. The limits of the second byte rule out surrogates, overlong forms and too high a code.
std::string_view take_wide_character(std::string_view& rest) {
  const auto lead = static_cast<uint8_t>(rest.front());
  const size_t length = lead < 0xc2 || lead > 0xf4 ? 0 : std::countl_one(lead);
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  size_t size = 1;
  for (; size < std::min(length, rest.size()); ++size, low = 0x80, high = 0xbf) {
    if (const auto next = static_cast<uint8_t>(rest[size]); next < low || next > high) break;
  }
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return size == length ? taken : "\uFFFD";
}

bool is_ascii_byte(char c) { return static_cast<uint8_t>(c) < 0x80; }

void add_json_escape(TextBuffer& out, char c) {
  constexpr std::string_view named = "\"\\\b\f\n\r\t", letters = "\"\\bfnrt", digits = "0123456789abcdef";
  out.add('\\');
  if (const size_t index = named.find(c); index != std::string_view::npos) return out.add(letters[index]);
  out.add("u00");
  out.add(digits[c >> 4]);
  out.add(digits[c & 15]);
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t ascii = std::ranges::find_if_not(text, is_ascii_byte) - text.begin();
    valid += text.substr(0, ascii);
    text.remove_prefix(ascii);
    if (!text.empty()) valid += take_wide_character(text);
  }
  return valid;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  const auto is_plain = [is_in_html = layout_.is_in_html](char c) {
    return static_cast<int8_t>(c) >= ' ' && c != '"' && c != '\\' && (c != '<' || !is_in_html);
  };
  item().add('"');
  while (!text.empty()) {
    const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
    text_.add(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    if (is_ascii_byte(text.front())) {
      add_json_escape(text_, text.front());
      text.remove_prefix(1);
    } else {
      text_.add(take_wide_character(text));
    }
  }
  text_.add('"');
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  if (!std::isfinite(number)) return value(nullptr);
  char digits[32];
  return verbatim({digits, fmt::format_to(digits, "{}", number)});
}

void JsonWriter::clear() {
  text_.clear();
  position_ = Position::before_value;
}

std::string JsonWriter::take() {
  std::string taken(text());
  clear();
  return taken;
}

void JsonWriter::send(Output& out) {
  out.write(text());
  text_.clear();
}

void JsonWriter::send(Output& out, std::string_view json) {
  item();
  send(out);
  out.write(json);
}

void JsonWriter::send_line(Output& out) {
  out.line(text());
  clear();
}

}  // namespace sonde
