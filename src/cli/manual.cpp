#include "cli/manual.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/help.h"

namespace sonde::cli {
namespace {

// The leading \& keeps a dot or a quote at the start of a line from being taken for a request.
std::string roff(std::string_view text) {
  return "\\&" + absl::StrReplaceAll(std::string(text),
                                     {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"~", "\\(ti"}, {"`", "\\(ga"}});
}

std::string man_item(std::string_view term, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(trim(term)), roff(meaning));
}

std::string man_options(const OptionTable& table) {
  std::string text;
  for (const Option& option : table) {
    if (!option.help.empty()) text += man_item(option_synopsis(option), option.help);
  }
  return text;
}

// Several commands may read one key.
std::map<std::string_view, std::string_view> keys_of(const std::vector<const Sheet*>& sheets) {
  std::map<std::string_view, std::string_view> keys;
  for (const Sheet* sheet : sheets) {
    for (const Option& key : sheet->config_keys) {
      if (!key.help.empty()) keys.emplace(key.name, key.help);
    }
  }
  return keys;
}

std::vector<const Sheet*> all_sheets(const Manual& manual) {
  std::vector<const Sheet*> sheets{&manual.program};
  for (const Sheet& sheet : manual.commands) sheets.push_back(&sheet);
  return sheets;
}

std::string man_head(const Manual& manual, const std::string& title, std::string_view summary) {
  return fmt::format(".TH {} 1 \"\" \"sonde {}\" \"sonde manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n.SH SYNOPSIS\n",
                     absl::AsciiStrToUpper(title), manual.version, title, roff(summary).substr(2));
}

ManPage family_page(const Manual& manual, std::string_view family) {
  const std::vector<const Sheet*> members = manual.members_of(family);
  const std::string title = fmt::format("sonde-{}", family);
  std::string text = man_head(manual, title, members.front()->summary);
  for (const Sheet* sheet : members) {
    text += fmt::format("\\fBsonde {}\\fR [OPTIONS] {}\n.br\n", roff(sheet->name), roff(sheet->operands));
  }
  text.resize(text.size() - std::string_view(".br\n").size());
  text += ".SH OPTIONS\n";
  for (const Sheet* sheet : members) {
    if (members.size() > 1) text += fmt::format(".SS sonde {}\n{}.\n", roff(sheet->name), roff(sheet->summary));
    text += man_options(sheet->options);
  }
  if (const auto keys = keys_of(family == "config" ? all_sheets(manual) : members); !keys.empty()) {
    text +=
        fmt::format(".SH SETTINGS\n{}\n", roff("These are read from ~/.perfconfig. The command line overrides them."));
    for (const auto& [name, help] : keys) text += man_item(name, help);
  }
  return {title + ".1", text + ".SH SEE ALSO\n\\fBsonde\\fR(1)\n"};
}

ManPage program_page(const Manual& manual) {
  std::string text = man_head(manual, "sonde", manual.program.summary);
  text += fmt::format("\\fBsonde\\fR [OPTIONS] {}\n.SH COMMANDS\n", roff(manual.program.operands));
  for (const Sheet& sheet : manual.commands) text += man_item(sheet.name, sheet.summary);
  text += ".SH OPTIONS\n" + man_options(manual.program.options);
  text +=
      ".SH EXIT STATUS\n0 for success, also with warnings; 129 for a wrong command line; 1 for other failures.\n"
      "A command that runs a workload passes on its status.\n.SH SEE ALSO\n";
  text += fmt::format("\\fBsonde\\-{}\\fR(1)\n", fmt::join(manual.families(), "\\fR(1),\n\\fBsonde\\-"));
  return {"sonde.1", text};
}

std::string markdown_options(const OptionTable& table, Action::Support support) {
  std::vector<std::string> names;
  for (const Option& option : table) {
    if (option.action.support != support || option.name == "help") continue;
    const std::string letter = option.letter ? fmt::format("-{}", option.letter) : "";
    const std::string name = option.name.empty() ? "" : fmt::format("--{}", option.long_name());
    names.push_back(fmt::format("`{}{}{}`", letter, letter.empty() || name.empty() ? "" : "/", name));
  }
  return fmt::to_string(fmt::join(names, " "));
}

}  // namespace

std::vector<std::string_view> Manual::families() const {
  std::vector<std::string_view> names;
  for (const Sheet& sheet : commands) {
    const std::string_view family = sheet.name.substr(0, sheet.name.find(' '));
    if (std::ranges::count(names, family) == 0) names.push_back(family);
  }
  return names;
}

std::vector<const Sheet*> Manual::members_of(std::string_view family) const {
  std::vector<const Sheet*> members;
  for (const Sheet& sheet : commands) {
    if (sheet.name.substr(0, sheet.name.find(' ')) == family) members.push_back(&sheet);
  }
  return members;
}

std::vector<ManPage> man_pages(const Manual& manual) {
  std::vector<ManPage> pages{program_page(manual)};
  for (const std::string_view family : manual.families()) pages.push_back(family_page(manual, family));
  return pages;
}

std::string markdown_reference(const Manual& manual) {
  std::string text = "| command | supported | accepted, without effect | refused |\n|---|---|---|---|\n";
  for (const Sheet* sheet : all_sheets(manual)) {
    text +=
        fmt::format("| `{}` | {} | {} | {} |\n", sheet->name, markdown_options(sheet->options, Action::Support::full),
                    markdown_options(sheet->options, Action::Support::ignored),
                    markdown_options(sheet->options, Action::Support::refused));
  }
  text += "\n| setting | meaning |\n|---|---|\n";
  for (const auto& [name, help] : keys_of(all_sheets(manual))) text += fmt::format("| `{}` | {} |\n", name, help);
  return text;
}

}  // namespace sonde::cli
