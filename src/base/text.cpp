#include "base/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

namespace sonde {
namespace {

template <typename T, typename... Base>
std::optional<T> parse_whole(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

bool has_hex_prefix(std::string_view text) { return text.starts_with("0x") || text.starts_with("0X"); }

}  // namespace

std::string_view take_word(std::string_view& rest) {
  const auto start = std::ranges::find_if_not(rest, is_space);
  const auto end = std::find_if(start, rest.end(), is_space);
  rest = {end, rest.end()};
  return {start, end};
}

std::vector<std::string_view> split_list(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    if (const std::string_view item = trim(take_until(text, separator)); !item.empty()) items.push_back(item);
  }
  return items;
}

std::string lower_case(std::string_view text) { return absl::AsciiStrToLower({text.data(), text.size()}); }

bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, absl::ascii_tolower, absl::ascii_tolower);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<uint64_t> parse_unsigned(std::string_view text) {
  return has_hex_prefix(text) ? parse_hex(text) : parse_whole<uint64_t>(text, 10);
}

std::optional<int64_t> parse_signed(std::string_view text) { return parse_whole<int64_t>(text, 10); }

std::optional<uint64_t> parse_hex(std::string_view text) {
  return parse_whole<uint64_t>(text.substr(has_hex_prefix(text) ? 2 : 0), 16);
}

std::optional<double> parse_real(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<std::vector<int>> parse_cpu_list(std::string_view text) {
  constexpr uint64_t cpu_limit = 1 << 16;
  std::vector<bool> listed;
  for (std::string_view range : split_list(text)) {
    const bool is_range = range.find('-') != std::string_view::npos;
    const auto first = parse_unsigned(trim(take_until(range, '-')));
    const auto last = is_range ? parse_unsigned(trim(range)) : first;
    if (!first || !last || *first > *last || *last >= cpu_limit) return std::nullopt;
    listed.resize(std::max(listed.size(), *last + 1));
    std::fill(listed.begin() + *first, listed.begin() + *last + 1, true);
  }
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < listed.size(); ++cpu) {
    if (listed[cpu]) cpus.push_back(cpu);
  }
  return cpus;
}

std::string format_cpu_list(const std::vector<int>& cpus) {
  std::string text;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += fmt::format("{}{}", first ? "," : "", cpus[first]);
    if (last > first) text += fmt::format("-{}", cpus[last]);
  }
  return text;
}

void append_utf8(std::string& out, char32_t character) {
  const int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  out += static_cast<char>((more ? 0xff80 >> more : 0) | character >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (character >> 6 * i & 0x3f));
}

std::string printable(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c < 0x7f; };
  if (std::ranges::count_if(text, is_plain) == std::ssize(text)) return std::string(text);
  std::string safe;
  safe.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = i + 1 < text.size() ? static_cast<unsigned char>(text[i + 1]) : 0;
    if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // The C1 controls, in UTF-8.
      safe += fmt::format("\\xc2\\x{:02x}", next);
      ++i;
    } else if (absl::ascii_iscntrl(byte)) {
      safe += fmt::format("\\x{:02x}", byte);
    } else {
      safe += text[i];
    }
  }
  return safe;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace sonde
