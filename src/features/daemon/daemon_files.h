// A daemon's configuration, and the files in its base folder through which the other subcommands reach it.
#pragma once
#include <map>

#include "base/file.h"
#include "base/notes.h"

namespace sonde::features {

struct DaemonConfig {
  static Result<DaemonConfig> read(const std::string& path, Notes& notes);

  std::string base;
  std::map<std::string, std::string> sessions;  // By name: the options of `record`.
};

struct DaemonTask {
  int pid = 0;
  int64_t started = 0;  // In seconds since 1970.
  std::string name, options;
};

class DaemonBase {
 public:
  explicit DaemonBase(std::string folder) : folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  std::string path(std::string_view name) const { return folder_ + "/" + std::string(name); }
  std::string session_folder(const std::string& name) const { return path("session-" + name); }

  // Makes the folder if need be. The daemon runs for as long as the descriptor is open.
  Result<UniqueFd> claim() const;
  bool is_claimed() const;

  // The daemon comes first, and then the sessions that run.
  Result<> publish(std::span<const DaemonTask> tasks) const;
  Result<std::vector<DaemonTask>> tasks() const;  // Fails if no daemon runs.

 private:
  std::string folder_;
};

}  // namespace sonde::features
