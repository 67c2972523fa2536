// Numbers with units, as people type them.
#pragma once
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sonde::cli {

// Each needs its unit, in either letter case, and takes nothing below one byte or millisecond.
std::optional<uint64_t> parse_bytes(std::string_view text);                          // "500K", "1.5GiB".
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);      // "30s", "10m", "1d".
std::optional<std::chrono::nanoseconds> parse_fine_duration(std::string_view text);  // Also "50us" and "800ns".

// With or without its sign, from 0 to `most`.
std::optional<double> parse_percent(std::string_view text, double most = 100);

}  // namespace sonde::cli
