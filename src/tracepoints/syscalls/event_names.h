// The names of the events that `trace` adds for its own use. Recordings hold them.
#pragma once
#include <string_view>

namespace sonde::tracepoints {

constexpr std::string_view copies_event_name = "syscall_arguments";
constexpr std::string_view exec_event_name = "syscall_exec_path";

}  // namespace sonde::tracepoints
