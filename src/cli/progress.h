// Shows on a terminal how far long work has come. Work that ends quickly shows nothing. Safe across threads.
#pragma once
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "base/notes.h"

namespace sonde::cli {

class Progress {
 public:
  Progress(Notes& notes, std::string activity);

  // In bytes. `total` is 0 when it is unknown.
  void update(uint64_t done, uint64_t total);
  // For a step that cannot be measured.
  void announce(std::string text);

 private:
  void show(const std::stop_token& stop);

  Notes& notes_;
  std::string activity_;
  std::mutex mutex_;
  std::string text_ = activity_;
  std::jthread thread_;
};

}  // namespace sonde::cli
