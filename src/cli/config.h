// Settings in the form of ~/.perfconfig:
//
//   [report]
//       children = false   # a comment
#pragma once
#include <string>
#include <vector>

#include "base/notes.h"
#include "cli/options.h"

namespace sonde::cli {

struct Setting {
  std::string name;  // "report.children", in lower case.
  std::string value;
  std::string origin;  // "FILE, line N".
};

class Config {
 public:
  static Config from_files(std::span<const std::string> paths, Notes& notes);

  // A later value replaces an earlier one. A line that makes no sense costs only itself, with a warning.
  void read_text(std::string_view text, const std::string& path, Notes& notes);
  // A missing file is an empty one.
  void read_file(const std::string& path, Notes& notes);

  const std::vector<Setting>& all() const { return settings_; }  // By section, in the order of the files.
  const Setting* find(std::string_view name) const;

  // Gives each setting to the entry that has its name. One that takes no value gets true or false.
  void apply(const OptionTable& keys, Notes& notes) const;

 private:
  void set(Setting setting);

  std::vector<Setting> settings_;
};

std::string system_config_path();
Result<std::string> user_config_path();
// That of PERF_CONFIG alone; or else the system's and then the user's, unless the environment rules them out.
std::vector<std::string> config_paths();

Result<> check_setting_name(std::string_view name);
// The text of a file with one setting changed or added. Comments and other lines stay as they are.
Result<std::string> with_setting(std::string_view text, std::string_view name, std::string_view value);
// Makes that change in a file, which need not exist.
Result<> save_setting(const std::string& path, std::string_view name, std::string_view value);

}  // namespace sonde::cli
