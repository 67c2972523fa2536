// libdebuginfod takes its servers, its cache and its patience only from the environment. Safe across threads.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace sonde::store {

// While one lives, the process's environment has these settings. Those with other settings wait for their turn.
class DebuginfodSettings {
 public:
  explicit DebuginfodSettings(std::vector<std::string> settings);  // Each is NAME=VALUE.
  DebuginfodSettings(const DebuginfodSettings&) = delete;
  DebuginfodSettings& operator=(const DebuginfodSettings&) = delete;
  ~DebuginfodSettings();

  // As the user set it, trimmed. Empty if it is not set.
  static std::string of_user(std::string_view name);
};

}  // namespace sonde::store
