#include "cli/progress.h"

#include <fmt/format.h>

namespace sonde::cli {

Progress::Progress(Notes& notes, std::string activity) : notes_(notes), activity_(std::move(activity)) {
  if (notes.shows_status()) thread_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
}

void Progress::update(uint64_t done, uint64_t total) {
  announce(total ? fmt::format("{}: {}% of {} MB", activity_, 100 * done / total, total >> 20)
                 : fmt::format("{}: {} MB", activity_, done >> 20));
}

void Progress::announce(std::string text) {
  const std::lock_guard lock(mutex_);
  text_ = std::move(text);
}

void Progress::show(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  std::condition_variable_any timer;
  std::unique_lock lock(mutex_);
  std::string shown;
  while (!timer.wait_for(lock, stop, shown.empty() ? 400ms : 100ms, [&] { return stop.stop_requested(); })) {
    if (text_ != shown) notes_.status(shown = text_);
  }
  notes_.status({});
}

}  // namespace sonde::cli
