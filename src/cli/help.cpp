#include "cli/help.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::cli {

std::string option_synopsis(const Option& option) {
  std::string text = option.letter ? fmt::format("-{}", option.letter) : "  ";
  if (option.name.empty()) return text;
  text += fmt::format("{} --{}", option.letter ? ',' : ' ', option.long_name());
  const std::string_view value = option.name.substr(std::min(option.name.size(), option.long_name().size() + 1));
  if (value.empty()) return text;
  switch (option.action.takes) {
    case Action::Takes::attached_value:
      return fmt::format("{}[={}]", text, value);
    case Action::Takes::following_value:
      return fmt::format("{} [{}]", text, value);
    default:
      return fmt::format("{} {}", text, value);
  }
}

void print_help_row(Output& out, std::string_view term, std::string_view meaning, size_t term_width) {
  constexpr size_t page_width = 80;
  const size_t indent = term_width + 3;
  std::string line = fmt::format("  {:<{}}", term, term_width);
  const auto break_line = [&] {
    out.line(line);
    line.assign(indent - 1, ' ');
  };
  if (term.size() >= term_width) break_line();
  for (const std::string_view word : split_list(meaning, ' ')) {
    if (line.size() >= indent && line.size() + 1 + word.size() > page_width) break_line();
    line += ' ';
    line += word;
  }
  out.line(line);
}

void print_options(Output& out, const OptionTable& table) {
  for (const Option& option : table) {
    if (!option.help.empty()) print_help_row(out, option_synopsis(option), option.help, 27);
  }
}

}  // namespace sonde::cli
