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

// Why code has no names, for the files that matter to a profile, or else for all.
std::vector<Error> list_missing_symbols(std::span<const profile::MissingSymbols> missing_symbols, bool lists_all);
void explain_missing_symbols(std::span<const profile::MissingSymbols> missing_symbols, Notes& notes);
// For a command that does not count samples: each frame stands for one.
void explain_unread_files(const resolve::FrameTable& frames, Notes& notes);

}  // namespace sonde::command
