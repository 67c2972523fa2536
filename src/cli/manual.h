// Manual pages, shell completions and the table of supported options, all made from the option tables.
#pragma once
#include <string>
#include <vector>

#include "cli/options.h"

namespace sonde::cli {

// The tables are only read: their actions must not be called.
struct Sheet {
  std::string_view name;  // Two words for a subcommand.
  std::string_view operands;
  std::string_view summary;
  OptionTable options;
  OptionTable config_keys;
};

struct Manual {
  std::string_view version;
  Sheet program;  // With the options that come before a command.
  std::vector<Sheet> commands;

  std::vector<std::string_view> families() const;  // The first words of the commands.
  std::vector<const Sheet*> members_of(std::string_view family) const;
};

struct ManPage {
  std::string file_name;
  std::string text;
};
std::vector<ManPage> man_pages(const Manual& manual);

std::string markdown_reference(const Manual& manual);

std::string bash_completion(const Manual& manual);
std::string zsh_completion(const Manual& manual);
std::string fish_completion(const Manual& manual);

}  // namespace sonde::cli
