// An option whose value is one of a few words.
#pragma once
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "cli/options.h"

namespace sonde::cli {

// The setting is a Value, or an optional one.
template <typename Value, typename Setting>
Action choice(Setting* setting, std::vector<std::pair<std::string, Value>> choices) {
  return with_value([setting, choices = std::move(choices)](std::string_view text) -> Result<> {
    std::vector<std::string> words;
    for (const auto& [word, value] : choices) {
      if (equals_ignoring_case(trim(text), word)) {
        *setting = value;
        return {};
      }
      words.push_back(word);
    }
    return bad_value(fmt::format("it is none of {}", fmt::join(words, ", ")), did_you_mean(text, words));
  });
}

}  // namespace sonde::cli
