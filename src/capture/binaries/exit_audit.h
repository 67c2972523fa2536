// Tells when the threads of a live stream are gone for good, also where no EXIT says so: the record may have been lost,
// or the thread was a child that the events do not follow.
#pragma once
#include <chrono>

#include <absl/container/flat_hash_map.h>

#include "perfdata/side_band.h"

namespace sonde::capture {

class ExitAudit {
 public:
  struct Findings {
    std::vector<perfdata::TaskRecord> unreported;  // The EXIT records that should have come.
    std::vector<int32_t> ended_processes;          // Long enough ago that no record of theirs is still to come.
  };

  // In any order.
  void note(const perfdata::SideBand& record, uint64_t time);
  // Call after each round. Looks about once a second.
  Findings look();

 private:
  struct Watched {
    int32_t pid = 0;
    uint64_t born = 0;
    std::optional<uint64_t> exited;
    uint32_t looks_since_end = 0;
  };

  absl::flat_hash_map<int32_t, Watched> threads_;
  uint64_t latest_time_ = 0;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace sonde::capture
