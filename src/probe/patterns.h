// Globs, and the filters and lazy patterns that are made of them.
#pragma once
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace sonde::probe {

bool matches_glob(std::string_view glob, std::string_view text);
std::string without_spaces(std::string_view text);

// Says whether a name passes, given the test of whether one of the filter's globs matches it.
using GlobTest = std::function<bool(std::string_view glob)>;
using Filter = std::function<bool(const GlobTest&)>;

// Globs joined by "|", "&", "!" and parentheses. A comma is another "|".
Result<Filter> parse_filter(std::string_view text);
bool passes(const Filter& filter, std::string_view name);

}  // namespace sonde::probe
