// The sizes of pages and blocks of memory, as perf writes them.
#pragma once
#include <cstdint>
#include <string>

namespace sonde::profile {

std::string short_size(uint64_t bytes);      // "4K", rounded down.
std::string page_size_name(uint64_t bytes);  // The same, but "N/A" for 0.

}  // namespace sonde::profile
