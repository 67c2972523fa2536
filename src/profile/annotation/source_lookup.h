// The source file that a piece of code names.
#pragma once
#include "profile/annotation/listing.h"

namespace sonde::profile {

// Null if there is none. Adds a warning if it is missing, or may have changed since the code was made.
const store::SourceFile* find_source(std::string_view path, const resolve::Dso& dso, const ListingSources& sources,
                                     std::vector<Error>& warnings);

}  // namespace sonde::profile
