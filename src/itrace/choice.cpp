#include "itrace/choice.h"

#include <charconv>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::itrace {
namespace {

constexpr std::string_view event_letters = "ibcrfmtaM";
// Transactions, PTWRITE, power, PEBS and interrupt events are stepped over, and errors are always counted.
constexpr std::string_view idle_letters = "xwpoIe";

bool starts_with_digit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

Result<uint64_t> take_number(std::string_view& text, uint64_t usual, uint64_t most) {
  if (!starts_with_digit(text)) return usual;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || number > most) return fail_usage({}, fmt::format("a number in it is above {}", most));
  text.remove_prefix(end - text.data());
  return number;
}

Result<> take_period(std::string_view& text, Choice& choice) {
  constexpr std::pair<std::string_view, uint64_t> units[] = {{"ms", 1'000'000}, {"us", 1000}, {"ns", 1}};
  choice.period = SONDE_TRY(take_number(text, 0, uint64_t{1} << 40));
  for (const auto& [unit, nanoseconds] : units) {
    if (!text.starts_with(unit)) continue;
    text.remove_prefix(unit.size());
    choice.period *= nanoseconds;
    return {};
  }
  if (text.starts_with('t')) return fail_usage({}, "a period in ticks is not supported", "use i, ms, us or ns");
  if (text.starts_with('i')) {
    text.remove_prefix(1);
    choice.is_period_time = false;
  }
  return {};
}

}  // namespace

Result<Choice> Choice::parse(std::string_view text) {
  constexpr size_t most_entries = 1024;
  Choice choice;
  while (!text.empty()) {
    const char letter = text.front();
    text.remove_prefix(1);
    if (event_letters.find(letter) != std::string_view::npos) {
      choice.letters += letter;
      if (letter == 'i' && starts_with_digit(text)) SONDE_TRY(take_period(text, choice));
    } else if (letter == 'g') {
      choice.stack_depth = SONDE_TRY(take_number(text, 16, most_entries));
    } else if (letter == 'l') {
      choice.last_branches = SONDE_TRY(take_number(text, 64, most_entries));
    } else if (letter == 's') {
      choice.skipped = SONDE_TRY(take_number(text, 0, UINT64_MAX));
    } else if (letter != ',' && letter != ' ' && idle_letters.find(letter) == std::string_view::npos) {
      return fail_usage({}, fmt::format("'{}' is not supported in it", printable(std::string(1, letter))),
                        "use i[PERIOD], b, c, r, g[DEPTH], l[COUNT] and sCOUNT, or for SPE f, m, t, a and M");
    }
  }
  return choice;
}

}  // namespace sonde::itrace
