// A script's function has no instructions, so its listing has its source lines in their place.
#pragma once
#include "profile/annotation/listing.h"

namespace sonde::profile {

Listing list_script_function(const resolve::Function& function, const ListingSources& sources);

}  // namespace sonde::profile
