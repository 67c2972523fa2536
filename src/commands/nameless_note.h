// Says why code has no names, for the files that matter to a profile.
#pragma once
#include "analysis/profile.h"
#include "base/notes.h"

namespace sonde::commands {

void explain_nameless(std::span<const analysis::NamelessDso> nameless, Notes& notes);

}  // namespace sonde::commands
