#include "cli/borrowed_options.h"

#include <algorithm>

#include "base/text.h"

namespace sonde::cli {

OptionTable overriding(const OptionTable& own, OptionTable inherited) {
  std::erase_if(inherited, [&](const Option& option) {
    return option.name.empty() ? std::ranges::count(own, option.letter, &Option::letter)
                               : std::ranges::count(own, option.long_name(), &Option::long_name);
  });
  for (Option& option : inherited) {
    if (std::ranges::count(own, option.letter, &Option::letter)) option.letter = 0;
  }
  return own + inherited;
}

OptionTable picked_options(const OptionTable& table, std::string_view words) {
  OptionTable picked;
  for (const std::string_view word : split_list(words, ' ')) {
    const bool keeps_letter = word[1] == ':';
    const auto found = std::ranges::find(table, word.substr(keeps_letter ? 2 : 0), &Option::long_name);
    if (found != table.end()) picked.emplace_back(*found).letter = keeps_letter ? word.front() : '\0';
  }
  return picked;
}

}  // namespace sonde::cli
