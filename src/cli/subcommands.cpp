#include "cli/subcommands.h"

#include <algorithm>

namespace sonde::cli {
namespace {

std::optional<size_t> find_subcommand(std::span<const std::string_view> names, const std::string& family,
                                      const std::string& word) {
  const std::string start = family + " " + word;
  const auto found = std::ranges::find_if(names, [&](std::string_view name) { return name.starts_with(start); });
  return word.size() >= 3 && found != names.end() ? std::optional<size_t>(found - names.begin()) : std::nullopt;
}

}  // namespace

std::string_view family_of(std::string_view name) { return name.substr(0, name.find(' ')); }

std::optional<size_t> take_command(std::span<const std::string_view> names, std::span<const std::string>& words) {
  if (const auto subcommand = words.size() > 1 ? find_subcommand(names, words[0], words[1]) : std::nullopt) {
    words = words.subspan(2);
    return subcommand;
  }
  const auto found = std::ranges::find(names, words[0]);
  if (found == names.end()) return std::nullopt;
  words = words.subspan(1);
  return found - names.begin();
}

void bring_subcommand_forward(std::span<const std::string_view> names, std::vector<std::string>& words,
                              const std::function<size_t(std::span<const std::string>)>& count_operands) {
  if (words.size() < 2 || !words[1].starts_with('-')) return;
  const bool is_command = std::ranges::count(names, words[0]) > 0;
  for (size_t at = 2; at < words.size() && words[at - 1] != "--"; ++at) {
    if (!find_subcommand(names, words[0], words[at])) continue;
    const bool is_input = words[at - 1] == "-i" || words[at - 1] == "--input";
    if (is_command ? count_operands(words) != words.size() - at : is_input) continue;
    const auto word = words.begin() + static_cast<ptrdiff_t>(at);
    std::rotate(words.begin() + 1, word, word + 1);
    return;
  }
}

}  // namespace sonde::cli
