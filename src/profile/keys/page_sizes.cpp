#include "profile/keys/page_sizes.h"

#include <fmt/format.h>

namespace sonde::profile {

std::string short_size(uint64_t bytes) {
  constexpr std::string_view units = "BKMG";
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{}{}", bytes, units[unit]);
}

std::string page_size_name(uint64_t bytes) { return bytes == 0 ? "N/A" : short_size(bytes); }

}  // namespace sonde::profile
