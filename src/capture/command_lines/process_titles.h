// Servers rewrite their command lines to say what they are doing. From repeated readings, this tells what a process's
// samples can truthfully be charged to.
#pragma once
#include <optional>
#include <string>

namespace sonde::capture {

class ProcessTitle {
 public:
  explicit ProcessTitle(const std::string& words = {}) : read_(words), shown_(words) {}

  // Gives the new title, if the samples since the last reading need one. Where the words change about as fast as they
  // are read, no reading says what ran, and the title is what they all start with, and "...".
  std::optional<std::string> update(std::string words);

 private:
  static constexpr unsigned brief_readings = 3;

  std::string read_;
  std::string shown_;
  std::optional<std::string> common_start_;  // While it changes fast.
  unsigned equal_readings_ = brief_readings;
  unsigned readings_to_trust_ = 12;  // Doubles each time that trust was misplaced.
};

}  // namespace sonde::capture
