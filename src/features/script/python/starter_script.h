// -g: a script that prints every sample of a recording, for the user to change.
#pragma once
#include "base/notes.h"
#include "perfdata/metadata.h"

namespace sonde::features {

void write_starter_script(Output& out, const perfdata::Metadata& metadata, Notes& notes);

}  // namespace sonde::features
