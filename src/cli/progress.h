// Shows how far long work has come. Work that ends quickly shows nothing.
#pragma once
#include <chrono>
#include <cstdint>
#include <string>

#include "base/notes.h"

namespace sonde::cli {

class Progress {
 public:
  Progress(Notes& notes, std::string activity) : notes_(notes), activity_(std::move(activity)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { notes_.status({}); }

  // In bytes. `total` is 0 when it is unknown.
  void update(uint64_t done, uint64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  Notes& notes_;
  std::string activity_;
  Clock::time_point next_update_ = Clock::now() + std::chrono::milliseconds(400);
};

}  // namespace sonde::cli
