#include "cli/progress.h"

#include <fmt/format.h>

namespace sonde::cli {

void Progress::update(uint64_t done, uint64_t total) {
  const Clock::time_point now = Clock::now();
  if (now < next_update_) return;
  next_update_ = now + std::chrono::milliseconds(100);
  notes_.status(total ? fmt::format("{}: {}% of {} MB", activity_, 100 * done / total, total >> 20)
                      : fmt::format("{}: {} MB", activity_, done >> 20));
}

}  // namespace sonde::cli
