// The language runtimes that can name their generated code for a profiler, and the switches that make them do so.
#pragma once
#include <optional>
#include <string>

namespace sonde::capture {

// The runtime that an executable or library is the heart of, such as "Node.js".
std::optional<std::string_view> jit_runtime_of(std::string_view path);

}  // namespace sonde::capture
