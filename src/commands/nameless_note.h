// Says why code has no names, for the files that matter to a profile.
#pragma once
#include "analysis/profile.h"
#include "base/notes.h"

namespace sonde::commands {

void explain_nameless(std::span<const analysis::NamelessDso> nameless, Notes& notes);
// For a command that does not count samples: each frame stands for one.
void explain_unread_files(const resolve::FrameTable& frames, Notes& notes);

}  // namespace sonde::commands
