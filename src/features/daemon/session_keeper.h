// The daemon itself: it keeps one `record` for each session of a configuration file, as that changes.
#pragma once
#include <functional>

#include "features/daemon/daemon_files.h"

namespace sonde::features {

// Calls `on_start` when the first sessions have been started, and returns when a signal has ended them all.
Result<> keep_sessions(const std::string& config_path, const DaemonBase& base, Notes& notes,
                       const std::function<void()>& on_start);

}  // namespace sonde::features
