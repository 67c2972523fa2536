// Which event of each recording can be compared with which of the baseline, and how much of it.
#pragma once
#include "features/diff/difference.h"
#include "profile/event_groups.h"

namespace sonde::features {

struct PairedEvent {
  std::string name;
  const perfdata::Event* event = nullptr;                  // The baseline's.
  std::vector<std::vector<const profile::Table*>> tables;  // By recording: one for each kind of CPU.
  std::optional<profile::SampledModes> only;               // If the recordings did not measure the same: what all did.
  bool has_like_stacks = true;                             // Without privilege, most waits have none.
  std::vector<std::string> remarks;                        // On what is left out, and why.
};

struct EventPairing {
  std::vector<PairedEvent> paired;
  std::vector<std::string> unmatched;
};

// The profiles must have a table for each event.
EventPairing pair_events(std::span<const ComparedProfile> profiles);

bool counts_time(const perfdata::Event& event);

}  // namespace sonde::features
