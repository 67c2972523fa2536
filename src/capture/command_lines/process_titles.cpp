#include "capture/command_lines/process_titles.h"

#include <algorithm>
#include <utility>

namespace sonde::capture {
namespace {

// In whole words, with the space or NUL after the last.
std::string common_words(const std::string& one, const std::string& other) {
  const std::string start(one.begin(), std::ranges::mismatch(one, other).in1);
  return start.substr(0, start.find_last_of(std::string_view(" \0", 2)) + 1);
}

}  // namespace

std::optional<std::string> ProcessTitle::update(std::string words) {
  constexpr unsigned max_readings_to_trust = 1 << 20;
  if (words == read_) {
    equal_readings_ = std::min(equal_readings_ + 1, max_readings_to_trust);
    if (equal_readings_ >= readings_to_trust_) common_start_.reset();
  } else {
    if (std::exchange(equal_readings_, 1) < brief_readings && !common_start_) {
      readings_to_trust_ = std::min(2 * readings_to_trust_, max_readings_to_trust);
      common_start_ = read_;
    }
    if (common_start_) common_start_ = common_words(*common_start_, words);
    read_ = std::move(words);
  }
  std::string title = common_start_ ? *common_start_ + "..." : read_;
  if (title == shown_) return std::nullopt;
  return shown_ = std::move(title);
}

}  // namespace sonde::capture
