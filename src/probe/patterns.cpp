#include "probe/patterns.h"

#include <fnmatch.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::probe {
namespace {

class FilterParser {
 public:
  explicit FilterParser(std::string_view text) : rest_(text) {}

  Result<Filter> whole() {
    Filter filter = SONDE_TRY(alternatives(0));
    if (!trim(rest_).empty()) return fail({}, fmt::format("'{}' is out of place", trim(rest_)));
    return filter;
  }

 private:
  static constexpr int deepest = 100;

  bool accept(char sign) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Result<Filter> alternatives(int depth) {
    std::vector<Filter> parts{SONDE_TRY(conjunction(depth))};
    while (accept('|') || accept(',')) parts.push_back(SONDE_TRY(conjunction(depth)));
    return [parts](const GlobTest& test) {
      return std::ranges::any_of(parts, [&](const Filter& part) { return part(test); });
    };
  }

  Result<Filter> conjunction(int depth) {
    std::vector<Filter> parts{SONDE_TRY(term(depth))};
    while (accept('&')) parts.push_back(SONDE_TRY(term(depth)));
    return [parts](const GlobTest& test) {
      return std::ranges::all_of(parts, [&](const Filter& part) { return part(test); });
    };
  }

  Result<Filter> term(int depth) {
    if (depth > deepest) return fail({}, "it is nested too deeply");
    if (accept('!')) {
      Filter inner = SONDE_TRY(term(depth + 1));
      return [inner = std::move(inner)](const GlobTest& test) { return !inner(test); };
    }
    if (accept('(')) {
      Filter inner = SONDE_TRY(alternatives(depth + 1));
      if (!accept(')')) return fail({}, "a ')' is missing");
      return inner;
    }
    std::string glob(rest_.substr(0, rest_.find_first_of("|&,() \t")));
    if (glob.empty()) return fail({}, "a pattern is missing");
    rest_.remove_prefix(glob.size());
    return [glob = std::move(glob)](const GlobTest& test) { return test(glob); };
  }

  std::string_view rest_;
};

}  // namespace

bool matches_glob(std::string_view glob, std::string_view text) {
  return ::fnmatch(std::string(glob).c_str(), std::string(text).c_str(), 0) == 0;
}

std::string without_spaces(std::string_view text) {
  std::string dense(text);
  std::erase_if(dense, is_space);
  return dense;
}

Result<Filter> parse_filter(std::string_view text) {
  Result<Filter> filter = FilterParser(text).whole();
  if (filter) return filter;
  return fail_usage(fmt::format("cannot understand the filter '{}'", text), filter.error().why,
                    "a filter is made of globs, '|', '&', '!' and parentheses");
}

bool passes(const Filter& filter, std::string_view name) {
  return filter([name](std::string_view glob) { return matches_glob(glob, name); });
}

}  // namespace sonde::probe
