#include "cli/options.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::cli {

Action with_value(Handler handler, Action::Takes takes, std::function<void()> negate) {
  Action action;
  action.takes = takes;
  action.apply = std::move(handler);
  action.negate = std::move(negate);
  return action;
}

Action without_value(std::function<void()> apply, std::function<void()> negate) {
  Handler handler = [apply = std::move(apply)](std::string_view) -> Result<> {
    apply();
    return {};
  };
  return with_value(std::move(handler), Action::Takes::nothing, std::move(negate));
}

Action counter(int* count) {
  return without_value([count] { ++*count; }, [count] { *count = 0; });
}

Action ignored(Action::Takes takes) {
  Action action = without_value([] {}, [] {});
  action.takes = takes;
  action.support = Action::Support::ignored;
  return action;
}

Action refused() {
  Action action = ignored(Action::Takes::attached_value);
  action.support = Action::Support::refused;
  return action;
}

Failure bad_value(std::string why, std::string remedy) { return fail_usage({}, std::move(why), std::move(remedy)); }

namespace {

template <typename Flag>
Action set_flag(Flag* flag) {
  return without_value([flag] { *flag = true; }, [flag] { *flag = false; });
}

template <typename Text>
Action set_text(Text* text) {
  const auto set = [text](std::string_view value) -> Result<> {
    *text = value;
    return {};
  };
  return with_value(set, Action::Takes::value, [text] { *text = Text(); });
}

}  // namespace

Action::Action(bool* flag) : Action(set_flag(flag)) {}
Action::Action(std::optional<bool>* flag) : Action(set_flag(flag)) {}
Action::Action(std::string* text) : Action(set_text(text)) {}
Action::Action(std::optional<std::string>* text) : Action(set_text(text)) {}

Action::Action(std::vector<std::string>* list) : takes(Takes::value) {
  apply = [list](std::string_view value) -> Result<> {
    for (const std::string_view item : split_list(value)) list->emplace_back(item);
    return {};
  };
}

Action Action::integer_between(int64_t least, uint64_t most, std::function<void(uint64_t)> set) {
  return with_value([least, most, set = std::move(set)](std::string_view value) -> Result<> {
    const auto positive = parse_unsigned(trim(value));
    const auto negative = parse_signed(trim(value));
    if (!positive && !negative) return bad_value("it is not a whole number");
    if (positive ? *positive > most : *negative < least) {
      return bad_value(fmt::format("it is not between {} and {}", least, most));
    }
    set(positive ? *positive : static_cast<uint64_t>(*negative));
    return {};
  });
}

OptionTable operator+(OptionTable table, const OptionTable& more) {
  table.insert(table.end(), more.begin(), more.end());
  return table;
}

OptionTable refused_options(std::string_view words) {
  OptionTable table;
  for (const std::string_view word : split_list(words, ' ')) {
    const bool has_letter = word.size() > 1 && word[1] == ':';
    table.push_back({has_letter ? word[0] : '\0', word.substr(has_letter ? 2 : 0), refused(), {}});
  }
  return table;
}

}  // namespace sonde::cli
