// The scripts that perf installs. Each has two shell wrappers, NAME-record and NAME-report, that call `perf`.
#pragma once
#include "command/command.h"

namespace sonde::features {

// PERF_EXEC_PATH, or else where this distribution's perf keeps its scripts and filters. It need not exist.
std::string perf_exec_path();

// Sorted. Empty if the folder cannot be read.
std::vector<std::string> names_ending_in(const std::string& folder, std::string_view suffix);

// The file, here or among the installed scripts.
std::optional<std::string> find_script_file(const std::string& name);

void list_installed_scripts(Context& context);
bool is_installed_script(const std::string& name);

enum class WrapperRun { record, report, both };
// The words are a script's name, and then the arguments for its wrappers. On success this process becomes their shell.
Result<Exit> run_script_wrappers(WrapperRun run, std::span<const std::string> words, const std::string& input,
                                 Context& context);

}  // namespace sonde::features
