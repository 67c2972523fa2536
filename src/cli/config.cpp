#include "cli/config.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/draft_file.h"
#include "base/file.h"
#include "base/lines.h"

namespace sonde::cli {
namespace {

struct ConfigLine {
  std::string_view text;
  size_t number = 0;
  std::string section;
  std::string key;                   // Empty for a heading, and for a line that makes no sense.
  std::optional<std::string> value;  // Empty for the latter only.
};

bool is_config_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; });
}

// Empty if a quote is left open.
std::optional<std::string> unquoted(std::string_view text) {
  std::string value;
  size_t kept = 0;  // Spaces before a comment are not part of the value.
  bool is_quoted = false;
  for (size_t at = 0; at < text.size() && (is_quoted || (text[at] != '#' && text[at] != ';')); ++at) {
    if (text[at] == '"') {
      is_quoted = !is_quoted;
    } else if (text[at] == '\\' && at + 1 < text.size()) {
      ++at;
      value += text[at] == 'n' ? '\n' : text[at] == 't' ? '\t' : text[at];
    } else {
      value += text[at];
    }
    if (is_quoted || !is_space(text[at])) kept = value.size();
  }
  if (is_quoted) return std::nullopt;
  return value.substr(0, kept);
}

std::string quoted_if_needed(std::string_view value) {
  if (value == trim(value) && value.find_first_of("#;\"\\\n") == std::string_view::npos) return std::string(value);
  return fmt::format("\"{}\"",
                     absl::StrReplaceAll(std::string(value), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}));
}

// The inside of [name] or [name "part"].
std::string section_named(std::string_view heading) {
  const std::string name = lower_case(take_word(heading));
  const std::string part = unquoted(trim(heading)).value_or("");
  return part.empty() ? name : fmt::format("{}.{}", name, lower_case(part));
}

std::vector<ConfigLine> split_config(std::string_view text) {
  std::vector<ConfigLine> parsed;
  std::string section;
  for (LineReader lines(text); const auto line = lines.next();) {
    if (line->starts_with('#') || line->starts_with(';')) continue;
    std::string_view rest = *line;
    const bool is_heading = rest.starts_with('[');
    if (is_heading) section = rest.find(']') == rest.npos ? "" : section_named(take_until(rest, ']').substr(1));
    ConfigLine& entry = parsed.emplace_back(ConfigLine{*line, lines.number(), section});
    if (!is_config_name(section)) continue;
    if (is_heading && unquoted(trim(rest)) == "") {
      entry.value = "";
    } else if (const size_t equals = rest.find('=');
               equals != rest.npos && is_config_name(trim(rest.substr(0, equals)))) {
      entry.value = unquoted(trim(rest.substr(equals + 1)));
      if (entry.value) entry.key = lower_case(trim(rest.substr(0, equals)));
    }
  }
  return parsed;
}

std::string_view section_of(std::string_view name) { return name.substr(0, name.rfind('.')); }

std::optional<bool> parse_truth(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off" || word.empty()) return false;
  const auto number = parse_signed(word);
  return number ? std::optional(*number != 0) : std::nullopt;
}

Result<> apply_setting(const Action& action, std::string_view value) {
  if (action.takes != Action::Takes::nothing) return action.apply(value);
  const std::optional<bool> truth = parse_truth(value);
  if (!truth) return bad_value("it is not true or false");
  if (*truth) return action.apply({});
  if (action.negate) action.negate();
  return {};
}

bool is_ruled_out(const char* variable) {
  const char* value = std::getenv(variable);
  return value && parse_truth(value).value_or(true);
}

// Through a new file, so that a full disk cannot cost the old settings.
Result<> replace_config_file(const std::string& named, std::string_view text) {
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(named, error);
  auto draft = DraftFile::create(path, 0644);
  if (!draft) return fail_errno("cannot write " + named, draft.error());
  if (struct stat old{}; ::stat(path.c_str(), &old) == 0) ::fchmod(draft->fd(), old.st_mode);
  const auto written = write_fully(draft->fd(), as_bytes(text)).and_then([&] { return draft->replace(path); });
  if (!written) return fail_errno("cannot write " + named, written.error());
  return {};
}

}  // namespace

Config Config::from_files(std::span<const std::string> paths, Notes& notes) {
  Config config;
  for (const std::string& path : paths) config.read_file(path, notes);
  return config;
}

void Config::read_text(std::string_view text, const std::string& path, Notes& notes) {
  if (text.find('\0') != std::string_view::npos) {
    notes.warn({"passed over " + path, "it holds NUL bytes, as UTF-16 text does", "save it as UTF-8"});
    return;
  }
  for (ConfigLine& line : split_config(text)) {
    std::string origin = fmt::format("{}, line {}", path, line.number);
    if (!line.value) {
      notes.warn({"passed over " + origin, "it is neither a [section] nor, under one, name = value"});
    } else if (!line.key.empty()) {
      set({fmt::format("{}.{}", line.section, line.key), *std::move(line.value), std::move(origin)});
    }
  }
}

void Config::read_file(const std::string& path, Notes& notes) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || status.st_size == 0) return;
  // sudo can keep HOME, and a setting can name a pager to run.
  if (status.st_uid != 0 && status.st_uid != ::geteuid()) {
    notes.warn({"passed over " + path, "it belongs to another user"});
  } else if (const Result<std::string> text = sonde::read_file(path)) {
    read_text(*text, path, notes);
  } else {
    notes.warn(text.error());
  }
}

void Config::set(Setting setting) {
  if (const auto same = std::ranges::find(settings_, setting.name, &Setting::name); same != settings_.end()) {
    *same = std::move(setting);
    return;
  }
  const auto last = std::find_if(settings_.rbegin(), settings_.rend(), [&](const Setting& other) {
    return section_of(other.name) == section_of(setting.name);
  });
  settings_.insert(last == settings_.rend() ? settings_.end() : last.base(), std::move(setting));
}

const Setting* Config::find(std::string_view name) const {
  const auto found = std::ranges::find(settings_, lower_case(name), &Setting::name);
  return found == settings_.end() ? nullptr : &*found;
}

void Config::apply(const OptionTable& keys, Notes& notes) const {
  for (const Option& key : keys) {
    const Setting* setting = find(key.long_name());
    if (!setting) continue;
    if (const Result<> applied = apply_setting(key.action, setting->value); !applied) {
      notes.warn({fmt::format("passed over {} = {} ({})", setting->name, setting->value, setting->origin),
                  applied.error().why, applied.error().remedy});
    }
  }
}

std::string system_config_path() { return "/etc/perfconfig"; }

Result<std::string> user_config_path() {
  const char* home = std::getenv("HOME");
  if (home && *home) return fmt::format("{}/.perfconfig", home);
  return fail("cannot find ~/.perfconfig", "HOME is not set", "set HOME, or name a file in PERF_CONFIG");
}

std::vector<std::string> config_paths() {
  if (const char* only = std::getenv("PERF_CONFIG"); only && *only) return {only};
  std::vector<std::string> paths;
  if (!is_ruled_out("PERF_CONFIG_NOSYSTEM")) paths.push_back(system_config_path());
  if (const auto user = user_config_path(); user && !is_ruled_out("PERF_CONFIG_NOGLOBAL")) paths.push_back(*user);
  return paths;
}

Result<> check_setting_name(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot != name.npos && is_config_name(name.substr(0, dot)) && is_config_name(name.substr(dot + 1))) return {};
  return fail_usage(fmt::format("'{}' is not the name of a setting", name), {},
                    "write SECTION.NAME, as in report.children");
}

Result<std::string> with_setting(std::string_view text, std::string_view name, std::string_view value) {
  SONDE_TRY(check_setting_name(name));
  const std::string section = lower_case(section_of(name));
  const std::string key = lower_case(name.substr(name.rfind('.') + 1));
  const std::string assignment = fmt::format("{} = {}", key, quoted_if_needed(value));
  std::string_view replaced, last_of_section;
  for (const ConfigLine& line : split_config(text)) {
    if (line.section != section) continue;
    last_of_section = line.text;
    // A value on the line of a heading stays, and a later line overrules it.
    if (line.key == key) replaced = line.text.starts_with('[') ? std::string_view() : line.text;
  }
  std::string edited(text);
  if (!replaced.empty()) return edited.replace(replaced.data() - text.data(), replaced.size(), assignment);
  if (!last_of_section.empty()) {
    return edited.insert(last_of_section.data() + last_of_section.size() - text.data(), "\n\t" + assignment);
  }
  return fmt::format("{}{}[{}]\n\t{}\n", text, text.empty() || text.ends_with('\n') ? "" : "\n", section, assignment);
}

Result<> save_setting(const std::string& path, std::string_view name, std::string_view value) {
  const std::string text = ::access(path.c_str(), F_OK) == 0 ? SONDE_TRY(read_file(path)) : std::string();
  return replace_config_file(path, SONDE_TRY(with_setting(text, name, value)));
}

}  // namespace sonde::cli
