#include "support/script_stacks.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::testing {
namespace {

// Such as {'a', 12}.
std::optional<std::pair<char, uint64_t>> place_in_chain(std::string_view name) {
  for (size_t at = 0; at < name.size(); ++at) {
    if ((name[at] != 'a' && name[at] != 'b') || (at > 0 && std::isalnum(name[at - 1]) != 0)) continue;
    const std::string_view rest = name.substr(at + 1);
    if (const auto level = parse_unsigned(rest.substr(0, rest.find_first_not_of("0123456789"))))
      return std::pair(name[at], *level);
  }
  return std::nullopt;
}

}  // namespace

std::string record_running(const Sandbox& sandbox, std::string_view command, std::string_view options, double seconds) {
  return sandbox.must(fmt::format(R"(rm -f ready; mkfifo ready; {} >ready & program=$!
    trap 'kill $program; wait' EXIT; exec 3<ready; read -r _ <&3
    sonde record {} -p $program -- sleep {} 2>&1)",
                                  command, options, seconds));
}

std::vector<PrintedStack> printed_stacks(const Sandbox& sandbox, std::string_view file) {
  const std::string text =
      sandbox.must(fmt::format("sonde script -i {} -F ip,sym,dso,srcline --no-inline --max-stack 8000", file));
  std::vector<PrintedStack> stacks(1);
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    PrintedStack& stack = stacks.back();
    if (trim(line).empty()) {
      if (!stack.empty()) stacks.emplace_back();
    } else if (line.starts_with('\t')) {
      take_word(line);
      const size_t dso = line.rfind(" (");
      stack.push_back({std::string(trim(line.substr(0, dso))),
                       std::string(base_name(line.substr(dso + 2, line.size() - dso - 3)))});
    } else if (!stack.empty() && stack.back().dso.starts_with('[') && !stack.back().dso.starts_with("[kernel")) {
      stack.back().line = base_name(trim(line));
    }
  }
  if (stacks.back().empty()) stacks.pop_back();
  for (PrintedStack& stack : stacks) std::ranges::reverse(stack);
  return stacks;
}

std::string script_part(const PrintedStack& stack, std::string_view dso) {
  std::string names;
  for (const PrintedFrame& frame : stack) {
    if (frame.dso == dso) names += (names.empty() ? "" : ";") + frame.name;
  }
  return names;
}

Alternation check_alternation(const std::vector<PrintedStack>& stacks, std::string_view dso) {
  constexpr uint64_t depth = 21;
  Alternation found{.samples = stacks.size()};
  for (const PrintedStack& stack : stacks) {
    const bool is_whole = stack.front().name != "[truncated]";
    std::optional<std::pair<char, uint64_t>> last;
    bool is_possible = true;
    for (const PrintedFrame& frame : stack) {
      const auto place = frame.dso == dso ? place_in_chain(frame.name) : std::nullopt;
      if (!place) continue;
      is_possible &= last ? *place == std::pair(last->first, last->second + 1) : place->second == 0 || !is_whole;
      last = place;
    }
    found.whole += is_whole;
    found.at_full_depth += is_whole && last && last->second + 1 == depth;
    if (!is_possible) found.impossible.push_back(script_part(stack, dso));
  }
  return found;
}

}  // namespace sonde::testing
