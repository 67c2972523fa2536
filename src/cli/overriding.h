// For a command that is another with a few options of its own.
#pragma once
#include <algorithm>

#include "cli/options.h"

namespace sonde::cli {

// An inherited option loses its letter to one of `own`, and its place to one of the same name.
inline OptionTable overriding(const OptionTable& own, OptionTable inherited) {
  std::erase_if(inherited, [&](const Option& option) {
    return option.name.empty() ? std::ranges::count(own, option.letter, &Option::letter)
                               : std::ranges::count(own, option.long_name(), &Option::long_name);
  });
  for (Option& option : inherited) {
    if (std::ranges::count(own, option.letter, &Option::letter)) option.letter = 0;
  }
  return own + inherited;
}

}  // namespace sonde::cli
