#include "features/script/plugins/installed_scripts.h"

#include <unistd.h>

#include <filesystem>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/file.h"
#include "base/lines.h"

namespace sonde::features {
namespace {

std::string wrapper_folder() { return perf_exec_path() + "/scripts/python/bin"; }

std::string wrapper_path(std::string_view name, std::string_view kind) {
  return fmt::format("{}/{}-{}", wrapper_folder(), name, kind);
}

// From a line such as "# args: [comm]".
std::string wrapper_remark(std::string_view name, std::string_view label) {
  const std::string text = read_file(wrapper_path(name, "report")).value_or("");
  for (LineReader lines(text); const auto line = lines.next();) {
    const std::string_view remark = trim(line->substr(1));
    if (line->starts_with('#') && remark.starts_with(label)) return printable(trim(remark.substr(label.size())));
  }
  return {};
}

std::string shell_word(std::string_view word) {
  return "'" + absl::StrReplaceAll(std::string(word), {{"'", "'\\''"}}) + "'";
}

// It is read into a shell whose `perf` is a function, so PATH is left as it is. The trap lets it outlast a Ctrl-C.
std::string wrapper_call(std::string_view name, std::string_view kind, std::span<const std::string> arguments) {
  std::string call = "(trap : INT; set --";
  for (const std::string& argument : arguments) call += " " + shell_word(argument);
  return fmt::format("{}; . {})", call, shell_word(wrapper_path(name, kind)));
}

// A script named *top takes all the words. Any other takes one for each <argument>, and leaves the rest to `record`.
Result<std::string> live_wrapper_calls(const std::string& name, std::span<const std::string> words) {
  const std::string usage = wrapper_remark(name, "args:");
  const size_t own = name.ends_with("top") ? words.size() : std::ranges::count(usage, '<');
  if (own > words.size()) return fail_usage(fmt::format("the script '{}' needs arguments", name), usage);
  std::vector<std::string> recording = {"-q", "-o", "-"};
  recording.insert(recording.end(), words.begin() + static_cast<ptrdiff_t>(own), words.end());
  return wrapper_call(name, "record", recording) + " | " + wrapper_call(name, "report", words.first(own));
}

}  // namespace

std::string perf_exec_path() {
  if (const char* chosen = std::getenv("PERF_EXEC_PATH"); chosen && *chosen) return chosen;
  return ::access("/usr/lib/perf-core", F_OK) == 0 ? "/usr/lib/perf-core" : "/usr/libexec/perf-core";
}

std::vector<std::string> names_ending_in(const std::string& folder, std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (std::string name = entry->path().filename(); name.ends_with(suffix)) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

std::optional<std::string> find_script_file(const std::string& name) {
  for (const std::string& path : {name, perf_exec_path() + "/scripts/python/" + name}) {
    std::error_code error;
    if (std::filesystem::exists(path, error) && !std::filesystem::is_directory(path, error)) return path;
  }
  return std::nullopt;
}

void list_installed_scripts(Context& context) {
  constexpr std::string_view suffix = "-report";
  std::map<std::string, std::string> rows;
  for (const std::string& file : names_ending_in(wrapper_folder(), suffix)) {
    const std::string name = file.substr(0, file.size() - suffix.size());
    const std::string usage = printable(name) + " " + wrapper_remark(name, "args:");
    rows[std::string(trim(usage))] = wrapper_remark(name, "description:");
  }
  if (rows.empty()) context.notes.note(fmt::format("no scripts of perf's are in {}", printable(wrapper_folder())));
  rows["flamegraph"] = "write a flame graph (built in)";
  rows["gecko"] = "write a profile for the Firefox Profiler (built in)";
  context.out.line("List of available trace scripts:");
  for (const auto& [usage, description] : rows) context.out.print("  {:<36} {}\n", usage, description);
}

bool is_installed_script(const std::string& name) { return ::access(wrapper_path(name, "report").c_str(), R_OK) == 0; }

Result<Exit> run_script_wrappers(WrapperRun run, std::span<const std::string> words, const std::string& input,
                                 Context& context) {
  const std::string remedy = "'sonde script -l' lists the scripts; run one of your own with -s FILE";
  if (words.empty()) return fail_usage("no script is named", {}, remedy);
  const std::string& name = words.front();
  if (!is_installed_script(name)) {
    return fail_usage(fmt::format("cannot find the script '{}'", printable(name)),
                      "it is not in " + printable(wrapper_folder()), remedy);
  }
  const std::string calls = run == WrapperRun::both
                                ? SONDE_TRY(live_wrapper_calls(name, words.subspan(1)))
                                : wrapper_call(name, run == WrapperRun::record ? "record" : "report", words.subspan(1));
  std::error_code error;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return fail_errno("cannot find sonde's own file", error.value(), "mount /proc");
  const std::string program = fmt::format(
      "export PERF_EXEC_PATH={}; trap : INT\n"
      "perf() {{ if [ \"$1\" = script ]; then shift; set -- script -i {} \"$@\"; fi; {} \"$@\"; }}\n{}",
      shell_word(perf_exec_path()), shell_word(run == WrapperRun::both ? "-" : input), shell_word(self), calls);
  SONDE_TRY(context.out.flush());
  ::execl("/bin/sh", "sh", "-c", program.c_str(), nullptr);
  return fail_errno("cannot start /bin/sh", errno);
}

}  // namespace sonde::features
