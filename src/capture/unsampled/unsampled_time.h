// Accounts for the CPU time that no sample stands for. Each new thread starts a whole period away from its first
// sample, so a program of short threads can go all but unseen. The event's own count knows better.
#pragma once
#include "base/result.h"
#include "perfdata/extension_record.h"

namespace sonde::capture {

struct UnsampledClues {
  bool is_user_only = false;
  uint64_t threads = 0;
  uint64_t samples = 0;
  uint64_t lost = 0;
};
Error explain_unsampled(const perfdata::Unsampled& unsampled, const UnsampledClues& clues);

}  // namespace sonde::capture
