#include "command/dispatch.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "cli/config.h"
#include "cli/help.h"
#include "cli/subcommands.h"
#include "command/manual_sheets.h"

namespace sonde::command {
namespace {

using Words = std::span<const std::string>;

constexpr int failure_status = 1;
constexpr int usage_status = 129;

std::vector<std::string> command_names(const CommandCatalog& catalog) {
  std::vector<std::string> names;
  for (const CommandInfo* info : catalog.commands) names.emplace_back(cli::family_of(info->name));
  names.emplace_back("help");
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void print_commands(Output& out, const CommandCatalog& catalog, std::string_view family) {
  out.line("Commands:");
  for (const CommandInfo* info : catalog.commands) {
    if (family.empty() || cli::family_of(info->name) == family) cli::print_help_row(out, info->name, info->summary, 15);
  }
}

void print_overview(Output& out, const CommandCatalog& catalog, const cli::OptionTable& global_options) {
  out.line("sonde is a Linux profiler that takes perf's command lines and files.\n");
  out.line("Usage: sonde [OPTIONS] COMMAND [ARGUMENTS]\n");
  print_commands(out, catalog, {});
  out.line("\nOptions:");
  cli::print_options(out, global_options);
  out.line("\n'sonde help COMMAND' describes a command.");
}

std::vector<std::string_view> full_names(const CommandCatalog& catalog) {
  std::vector<std::string_view> names;
  std::ranges::transform(catalog.commands, std::back_inserter(names), &CommandInfo::name);
  return names;
}

const CommandInfo* take_command(const CommandCatalog& catalog, Words& words) {
  const std::optional<size_t> index = cli::take_command(full_names(catalog), words);
  return index ? catalog.commands[*index] : nullptr;
}

void bring_subcommand_forward(const CommandCatalog& catalog, std::vector<std::string>& line) {
  cli::bring_subcommand_forward(full_names(catalog), line, [&](Words words) -> size_t {
    const CommandInfo* info = take_command(catalog, words);
    if (info->operand_place != cli::Operands::end_the_options || info->runs_own_subcommands) return 0;
    Output unseen;
    Notes notes(unseen);
    const std::unique_ptr<Command> command = info->make(catalog);
    bool help = false;
    const auto operands = cli::parse_options(whole_option_table(*command, notes, help), words, info->operand_place);
    return operands ? operands->size() : 0;
  });
}

Failure unknown_command(const std::string& name, const Context& context) {
  return fail_usage(fmt::format("unknown command '{}'", name), {},
                    did_you_mean(name, command_names(context.catalog), "'sonde help' lists the commands"));
}

Result<Exit> run_command(const CommandInfo& info, Words words, bool help, const cli::Config& config, Context& context) {
  Notes& notes = context.notes;
  notes.set_speaker(fmt::format("sonde {}", info.name));
  const std::unique_ptr<Command> command = info.make(context.catalog);
  const cli::OptionTable table = whole_option_table(*command, notes, help);
  bool pages = true;
  config.apply({{0, fmt::format("pager.{}", cli::family_of(info.name)), &pages, ""}}, notes);
  if (!pages) context.pager = nullptr;
  config.apply(command->config_keys(), notes);

  const std::vector<std::string> operands = SONDE_TRY(cli::parse_options(table, words, info.operand_place));
  if (help) {
    context.page();
    context.out.print("{}.\n\nUsage: sonde {} [OPTIONS]{}{}\n\nOptions:\n", info.summary, info.name,
                      info.operands.empty() ? "" : " ", info.operands);
    cli::print_options(context.out, table);
    return {};
  }
  if (info.operands.empty() && !operands.empty()) {
    const bool reads_recording = std::ranges::count(table, "input", &cli::Option::long_name) > 0;
    return fail_usage(fmt::format("unexpected word '{}'", operands.front()), "this command takes only options",
                      reads_recording ? "name a recording with -i FILE" : "");
  }
  return command->run(operands, context);
}

// For a command such as `mem`, which is nothing without a subcommand.
Result<Exit> describe_family(const std::string& family, bool help, Context& context) {
  if (!help) {
    return fail_usage(fmt::format("'{}' needs a subcommand", family), {},
                      fmt::format("'sonde help {}' lists them", family));
  }
  print_commands(context.out, context.catalog, family);
  return {};
}

Result<Exit> run_command_line(Context& context) {
  GlobalOptions global;
  const cli::Config config = cli::Config::from_files(context.config_paths, context.notes);
  config.apply(global.config_keys(), context.notes);
  const cli::OptionTable table = global.table();
  std::vector<std::string> rest =
      SONDE_TRY(cli::parse_options(table, Words(context.command_line).subspan(1), cli::Operands::end_the_options));
  if (!global.pages) context.pager = nullptr;
  if (global.verbosity) context.notes.set_verbosity(*global.verbosity);
  if (!global.buildid_dir.empty()) context.buildid_dir = global.buildid_dir;
  if (global.version) rest.insert(rest.begin(), "version");
  if (global.list_commands) {
    context.out.print("{}\n", fmt::join(command_names(context.catalog), " "));
    return {};
  }

  if (global.list_options) {
    for (const cli::Option& option : table) {
      if (option.action.support != cli::Action::Support::refused) context.out.print("--{} ", option.long_name());
    }
    context.out.line();
    return {};
  }

  bring_subcommand_forward(context.catalog, rest);
  Words words = rest;
  if (!words.empty() && words.front() == "help") {
    global.help = true;
    words = words.subspan(1);
  }
  if (words.empty()) {
    print_overview(context.out, context.catalog, table);
    return Exit{global.help ? 0 : usage_status};
  }
  if (const CommandInfo* info = take_command(context.catalog, words))
    return run_command(*info, words, global.help, config, context);
  if (std::ranges::count(command_names(context.catalog), words.front())) {
    const bool asks_help = words.size() > 1 && (words[1] == "-h" || words[1] == "--help");
    if (words.size() > 1 && !words[1].starts_with('-')) {
      return fail_usage(fmt::format("'{} {}' is not supported", words[0], printable(words[1])), {},
                        fmt::format("'sonde help {}' lists the subcommands", words[0]));
    }
    return describe_family(words.front(), global.help || asks_help, context);
  }
  return unknown_command(words.front(), context);
}

}  // namespace

Exit dispatch(Context& context) {
  Result<Exit> exit = run_command_line(context);
  if (const Result<> flushed = context.out.flush(); exit && !flushed && !context.out.reader_left()) {
    exit = Failure(flushed.error());
  }
  if (exit) return *exit;
  context.notes.error(exit.error());
  return {exit.error().is_usage ? usage_status : failure_status};
}

CommandLineShape find_shape(const CommandCatalog& catalog, Words all) {
  bool names_target = false, asks = false;
  const auto skip_options = [&](cli::OptionTable table, Words words) {
    for (cli::Option& option : table) {
      const std::string_view name = option.long_name();
      const bool is_target =
          name == "pid" || name == "tid" || name == "uid" || name == "all-cpus" || option.letter == 'p';
      option.action.apply = [&, name, is_target](std::string_view value) -> Result<> {
        names_target |= is_target;
        asks |= name == "cmdline" || (name == "root" && value == "cmdline");
        return {};
      };
      if (option.action.negate) option.action.negate = [&asks, name] { asks &= name != "cmdline"; };
    }
    return cli::parse_options(table, words, cli::Operands::end_the_options);
  };
  GlobalOptions global;
  std::vector<std::string> rest = skip_options(global.table(), all).value_or(std::vector<std::string>());
  if (rest.empty()) return {};
  const size_t up_to_command = all.size() - rest.size() + 1;
  bring_subcommand_forward(catalog, rest);
  Words words = rest;
  const CommandInfo* info = take_command(catalog, words);
  if (!info) return {up_to_command};
  Output unseen;
  Notes notes(unseen);
  const std::unique_ptr<Command> command = info->make(catalog);
  const auto operands = skip_options(whole_option_table(*command, notes, global.help), words);
  if (!operands) return {up_to_command};
  return {all.size() - operands->size(), !operands->empty(), !operands->empty() && !names_target, asks};
}

Result<Exit> run_another(std::string_view name, std::span<const std::string> words, Context& context) {
  const CommandInfo& info = **std::ranges::find(context.catalog.commands, name, &CommandInfo::name);
  const std::unique_ptr<Command> command = info.make(context.catalog);
  const std::vector<std::string> operands =
      SONDE_TRY(cli::parse_options(command->options(), words, info.operand_place));
  if (info.operands.empty() && !operands.empty())
    return fail_usage(fmt::format("unexpected word '{}'", printable(operands.front())));
  return command->run(operands, context);
}

}  // namespace sonde::command
