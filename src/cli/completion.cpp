// Completion scripts. Each offers commands, their options, event names after -e, and otherwise files.
#include <algorithm>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/manual.h"

namespace sonde::cli {
namespace {

std::vector<const Option*> offered_options(const Sheet& sheet) {
  std::vector<const Option*> options;
  for (const Option& option : sheet.options) {
    if (!option.help.empty()) options.push_back(&option);
  }
  return options;
}

std::vector<std::string> spellings(const Option& option) {
  std::vector<std::string> words;
  if (option.letter) words.push_back(fmt::format("-{}", option.letter));
  if (!option.name.empty()) words.push_back(fmt::format("--{}", option.long_name()));
  return words;
}

bool takes_events(const Option& option) { return option.long_name() == "event"; }

// Empty for a command that is not a subcommand.
std::string_view second_word(const Sheet& sheet) {
  const size_t space = sheet.name.find(' ');
  return space == std::string_view::npos ? std::string_view() : sheet.name.substr(space + 1);
}

// The commands that can follow the words of this one.
std::vector<std::string_view> next_words(const Manual& manual, std::string_view name) {
  if (name.empty()) return manual.families();
  std::vector<std::string_view> words;
  for (const Sheet* sheet : manual.members_of(name)) {
    if (!second_word(*sheet).empty()) words.push_back(second_word(*sheet));
  }
  return words;
}

// The program itself under the empty name, every command, and each family that is nothing without a subcommand.
std::vector<Sheet> places_of(const Manual& manual) {
  std::vector<Sheet> places = manual.commands;
  places.push_back(manual.program);
  places.back().name = {};
  for (const std::string_view family : manual.families()) {
    if (std::ranges::count(places, family, &Sheet::name) == 0) places.push_back({.name = family});
  }
  return places;
}

std::string shell_patterns(const std::vector<Sheet>& places) {
  std::vector<std::string> patterns;
  for (const Sheet& place : places) {
    if (!place.name.empty()) patterns.push_back(fmt::format("'{}'", place.name));
  }
  return fmt::to_string(fmt::join(patterns, "|"));
}

std::string zsh_option(const Option& option) {
  const std::string help = absl::StrReplaceAll(std::string(option.help), {{"'", "'\\''"}, {"[", "\\["}, {"]", "\\]"}});
  const bool has_value = option.action.takes == Action::Takes::value;
  const char* value = !has_value ? "" : takes_events(option) ? ":event:_sonde_events" : ":value:_files";
  std::string text;
  for (const std::string& word : spellings(option)) {
    const char* joint = !has_value ? "" : word.starts_with("--") ? "=" : "+";
    text += fmt::format("      '*{}{}[{}]{}'\n", word, joint, help, value);
  }
  return text;
}

std::string fish_quoted(std::string_view text) {
  return fmt::format("'{}'", absl::StrReplaceAll(std::string(text), {{"\\", "\\\\"}, {"'", "\\'"}}));
}

}  // namespace

std::string bash_completion(const Manual& manual) {
  const std::vector<Sheet> places = places_of(manual);
  std::string cases;
  for (const Sheet& place : places) {
    std::vector<std::string> options, event_options;
    for (const Option* option : offered_options(place)) {
      std::ranges::copy(spellings(*option), std::back_inserter(options));
      if (takes_events(*option)) event_options = spellings(*option);
    }
    cases +=
        fmt::format("    '{}') options='{}' event_options='{}' commands='{}' ;;\n", place.name, fmt::join(options, " "),
                    fmt::join(event_options, " "), fmt::join(next_words(manual, place.name), " "));
  }
  return fmt::format(R"bash(_sonde() {{
  local place='' word options event_options commands typed=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case ${{place:+$place }}$word in {}) place=${{place:+$place }}$word ;; esac
  done
  case $place in
{}  esac
  if [[ -n $event_options && " $event_options " == *" ${{COMP_WORDS[COMP_CWORD - 1]}} "* ]]; then
    commands=$("$1" list --raw-dump 2>/dev/null)
  elif [[ $typed == -* ]]; then
    commands=$options
  fi
  COMPREPLY=()
  for word in $commands; do [[ $word != "$typed"* ]] || COMPREPLY+=("$word"); done
}}
complete -o default -F _sonde sonde
)bash",
                     shell_patterns(places), cases);
}

std::string zsh_completion(const Manual& manual) {
  const std::vector<Sheet> places = places_of(manual);
  std::string cases;
  for (const Sheet& place : places) {
    cases += fmt::format("  '{}')\n    commands=({})\n    specs=(\n", place.name,
                         fmt::join(next_words(manual, place.name), " "));
    for (const Option* option : offered_options(place)) cases += zsh_option(*option);
    cases += "    ) ;;\n";
  }
  return fmt::format(R"zsh(#compdef sonde
_sonde_events() {{ compadd -- $(sonde list --raw-dump 2>/dev/null) }}
_sonde_operands() {{ compadd -a commands || _files }}
local place= word
local -a specs commands
for word in "${{(@)words[2,CURRENT-1]}}"; do
  case ${{place:+$place }}$word in {}) place=${{place:+$place }}$word ;; esac
done
case $place in
{}esac
_arguments -s $specs '*:operand:_sonde_operands'
)zsh",
                     shell_patterns(places), cases);
}

std::string fish_completion(const Manual& manual) {
  const std::vector<Sheet> places = places_of(manual);
  std::string text = fmt::format(R"fish(function __sonde_is_at
    set -l place ''
    for word in (commandline -opc)[2..]
        set -l longer (string trim -- "$place $word")
        contains -- "$longer" {}; and set place $longer
    end
    test "$place" = "$argv"
end
)fish",
                                 absl::StrReplaceAll(shell_patterns(places), {{"|", " "}}));
  for (const Sheet& place : places) {
    const std::string start = fmt::format("complete -c sonde -n '__sonde_is_at {}'", place.name);
    for (const std::string_view word : next_words(manual, place.name))
      text += fmt::format("{} -f -a {}\n", start, word);
    for (const Option* option : offered_options(place)) {
      text += start;
      if (option->letter) text += fmt::format(" -s {}", option->letter);
      if (!option->name.empty()) text += fmt::format(" -l {}", option->long_name());
      if (option->action.takes == Action::Takes::value) text += " -r";
      if (takes_events(*option)) text += " -f -a '(sonde list --raw-dump 2>/dev/null | string split -n \" \")'";
      text += fmt::format(" -d {}\n", fish_quoted(option->help));
    }
  }
  return text;
}

}  // namespace sonde::cli
