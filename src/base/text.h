// Small parsers and helpers for text that people type or the kernel prints.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sonde {

inline bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

inline std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Removes the text up to the first separator, and that too, from `rest`, and returns it.
inline std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), taken.size() + 1));
  return taken;
}

// Removes the first word from `rest`, and returns it.
std::string_view take_word(std::string_view& rest);

// The trimmed, non-empty items of a list.
std::vector<std::string_view> split_list(std::string_view text, char separator = ',');

std::string lower_case(std::string_view text);
bool equals_ignoring_case(std::string_view a, std::string_view b);
std::string_view base_name(std::string_view path);

// Each takes the whole text or nothing, and ignores the locale.
std::optional<uint64_t> parse_unsigned(std::string_view text);  // Decimal, or hexadecimal after 0x.
std::optional<int64_t> parse_signed(std::string_view text);
std::optional<uint64_t> parse_hex(std::string_view text);  // With or without 0x.
std::optional<double> parse_real(std::string_view text);

// A list such as "0-3,8", sorted and without repeats.
std::optional<std::vector<int>> parse_cpu_list(std::string_view text);
std::string format_cpu_list(const std::vector<int>& cpus);

void append_utf8(std::string& out, char32_t character);

// The text with control characters spelled as \xNN, so that a name cannot drive a terminal or break a line.
std::string printable(std::string_view text);

// "1 sample", "2 samples".
std::string counted(uint64_t count, std::string_view noun);

}  // namespace sonde
