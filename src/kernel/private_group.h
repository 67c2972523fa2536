// The group of probes that are defined for one run. No two runs share one, so it may carry the name to show instead.
#pragma once
#include <string_view>

namespace sonde::kernel {

constexpr std::string_view private_group_start = "sonde_calls_";  // The owner's process id follows.
constexpr std::string_view shown_group_mark = "__";

// For a group, or "GROUP:EVENT". Any other name stays as it is.
inline std::string_view without_private_part(std::string_view name) {
  const size_t mark = name.starts_with(private_group_start) ? name.find(shown_group_mark) : std::string_view::npos;
  return mark < name.find(':') ? name.substr(mark + shown_group_mark.size()) : name;
}

}  // namespace sonde::kernel
