#include "commands/view_options.h"

#include <cstdlib>

#include "base/text.h"

namespace sonde::commands {

cli::Action percent_action(std::function<void(double)> set) {
  return cli::with_value([set = std::move(set)](std::string_view text) -> Result<> {
    const auto percent = parse_real(trim(text.substr(0, text.size() - text.ends_with('%'))));
    if (!percent || *percent < 0 || *percent > 100) return cli::bad_value("it is not a percentage");
    set(*percent);
    return {};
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

}  // namespace sonde::commands
