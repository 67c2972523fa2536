// A command's option table, from which both its parser and its help are made.
#pragma once
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace sonde::cli {

using Handler = std::function<Result<>(std::string_view value)>;

// What an option does. Most are made from a pointer to the setting, whose type says how the value is read.
struct Action {
  enum class Takes {
    nothing,
    value,
    attached_value,   // Optional, and only as -z3 or --name=3.
    following_value,  // Optional, and also the next word unless that starts with a dash.
  };
  enum class Support { full, ignored, refused };

  Action() = default;
  Action(bool* flag);
  Action(std::optional<bool>* flag);
  Action(std::string* text);
  Action(std::optional<std::string>* text);
  Action(std::vector<std::string>* list);  // Comma-separated; repeats add to it.
  template <std::integral T>
  Action(T* number) : Action(integer<T>([number](T value) { *number = value; })) {}
  template <std::integral T>
  Action(std::optional<T>* number) : Action(integer<T>([number](T value) { *number = value; })) {}

  Takes takes = Takes::nothing;
  Support support = Support::full;
  Handler apply;                 // Gets an empty value when none was given.
  std::function<void()> negate;  // For the --no- form, where there is one.

 private:
  static Action integer_between(int64_t least, uint64_t most, std::function<void(uint64_t)> set);
  template <typename T, typename Set>
  static Action integer(Set set) {
    return integer_between(std::numeric_limits<T>::min(), std::numeric_limits<T>::max(),
                           [set](uint64_t value) { set(static_cast<T>(value)); });
  }
};

// A handler's error needs only its `why` and `remedy`: the parser says which option it was.
Action with_value(Handler handler, Action::Takes takes = Action::Takes::value, std::function<void()> negate = {});
Action without_value(std::function<void()> apply, std::function<void()> negate = {});
Action counter(int* count);                                    // As -vv.
Action ignored(Action::Takes takes = Action::Takes::nothing);  // Only tunes perf's internals.
Action refused();                                              // perf has it and we do not.
Failure bad_value(std::string why, std::string remedy = {});

// Stores what `parse`, which returns a Result, makes of the value.
template <typename Setting, typename Parse>
Action parsed_into(Setting* setting, Parse parse, Action::Takes takes = Action::Takes::value,
                   std::function<void()> negate = {}) {
  const auto store = [setting, parse](std::string_view text) -> Result<> {
    *setting = SONDE_TRY(parse(text));
    return {};
  };
  return with_value(store, takes, std::move(negate));
}

struct Option {
  char letter;            // 0 for none.
  std::string_view name;  // Then, for help, the kind of value after '=': "input=FILE". Empty for a lone letter.
  Action action;
  std::string_view help;  // Empty hides the option from help, as for an alias.

  std::string_view long_name() const { return name.substr(0, name.find('=')); }
};
using OptionTable = std::vector<Option>;

OptionTable operator+(OptionTable table, const OptionTable& more);

// Entries for perf options that we lack, from words such as "t:threads stitch-lbr".
OptionTable refused_options(std::string_view words);

enum class Operands {
  anywhere,
  end_the_options,         // They are a command line of their own.
  anywhere_before_dashes,  // A command line may follow "--", which stays among them.
};

// Applies the options in order, and returns the other words. Uses getopt_long, so for one thread at a time.
Result<std::vector<std::string>> parse_options(const OptionTable& table, std::span<const std::string> words,
                                               Operands operands);

}  // namespace sonde::cli
