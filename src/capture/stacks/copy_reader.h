// Puts together the stacks that the BPF program sends through one ring.
#pragma once
#include "capture/stacks/deep_stacks.h"
#include "capture/stacks/walked_programs.h"

namespace sonde::capture {

class CopyReader {
 public:
  struct Totals {
    uint64_t copies = 0, pages = 0, changed_pages = 0, nanoseconds = 0, new_programs = 0;
  };

  CopyReader(DeepStacks& stacks, WalkedPrograms& programs) : stacks_(stacks), programs_(programs) {}

  void take(ByteSpan record);
  // Lets go of the latest copies of threads that have had none since the last call.
  void forget_idle_threads();
  const Totals& totals() const { return totals_; }

 private:
  struct ThreadCopies {
    uint64_t started = 0;
    image::DeepStack arriving;
    runtimes::CopiedFrames frames;
    int32_t pid = 0;
    uint64_t program = 0;
    // Most of a deep stack is as it was at the last sample, so pages are compared with those.
    DeepStacks::Stack last;
    uint64_t last_first_page = 0;
    bool is_active = true;
  };

  static void take_frames(ByteSpan record, ThreadCopies& thread);

  DeepStacks& stacks_;
  WalkedPrograms& programs_;
  Totals totals_;
  absl::flat_hash_map<int32_t, ThreadCopies> threads_;
};

}  // namespace sonde::capture
