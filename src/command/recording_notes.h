// What commands tell the user about the things that a recording lacks.
#pragma once
#include "base/notes.h"
#include "profile/tables/tables.h"
#include "resolve/recording.h"

namespace sonde::command {

constexpr const char* more_samples_remedy = "record for longer, or at a higher rate (-F)";

// After a pass.
bool has_samples(const resolve::Recording& recording);

// After a pass: says what the recording lost, and what in it was not decoded.
void note_gaps(const resolve::Recording& recording, Notes& notes);

// After a pass: all that keeps the samples from standing for the whole of the CPU time, for whoever shows a profile.
std::vector<Error> list_caveats(const resolve::Recording& recording);
// As note_gaps, and says those too.
void note_caveats(const resolve::Recording& recording, Notes& notes);

// After a pass, for a command that has been asked to show them.
void note_missing_command_lines(const resolve::Recording& recording, Notes& notes);

struct UnsampledClues {
  bool is_user_only = false;
  uint64_t threads = 0;
  uint64_t samples = 0;
  uint64_t lost = 0;
};
Error explain_unsampled(const perfdata::Unsampled& unsampled, const UnsampledClues& clues);

Error explain_live_loss(uint64_t lost, uint64_t kept, bool has_filled_a_ring);

// "lost 3 samples (0.25%)".
std::string loss_text(uint64_t lost, uint64_t kept, std::string_view noun);

// Says why code has no names, for the files that matter to a profile.
void explain_missing_symbols(std::span<const profile::MissingSymbols> missing_symbols, Notes& notes);
// For a command that does not count samples: each frame stands for one.
void explain_unread_files(const resolve::FrameTable& frames, Notes& notes);

}  // namespace sonde::command
