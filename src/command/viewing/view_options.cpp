#include "command/viewing/view_options.h"

#include <cstdlib>

#include "base/text.h"
#include "cli/quantities.h"

namespace sonde::command {

cli::Action percent_action(std::function<void(double)> set) {
  return cli::with_value([set = std::move(set)](std::string_view text) -> Result<> {
    const auto percent = cli::parse_percent(text);
    if (!percent) return cli::bad_value("it is not a percentage");
    set(*percent);
    return {};
  });
}

cli::Action percentage_base_action(bool* is_relative) {
  return cli::parsed_into(is_relative, [](std::string_view text) -> Result<bool> {
    if (equals_ignoring_case(text, "relative")) return true;
    if (equals_ignoring_case(text, "absolute")) return false;
    return cli::bad_value("it is not relative or absolute");
  });
}

cli::Option colour_option(std::optional<bool>* choice) {
  const auto set = [choice](std::string_view typed) -> Result<> {
    const std::string text = lower_case(trim(typed));
    if (text != "auto" && text != "never" && text != "always" && !text.empty())
      return cli::bad_value("it is not always, never or auto");
    *choice = text == "auto" ? std::nullopt : std::optional(text != "never");
    return {};
  };
  return {0, "stdio-color=WHEN", cli::with_value(set, cli::Action::Takes::following_value),
          "Colour large percentages: always, never or auto"};
}

bool uses_colours(std::optional<bool> choice, const Output& out) {
  const char* no_colour = std::getenv("NO_COLOR");
  return choice.value_or(out.is_terminal() && !(no_colour && *no_colour));
}

}  // namespace sonde::command
