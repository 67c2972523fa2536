// `top --stdio`: one screen of text after another.
#pragma once
#include "features/top/live_profile.h"

namespace sonde::features {

// Until `q` is read from standard input, the target ends, or nobody reads the output any more.
Result<> print_top_screens(LiveProfile& profile, const TopOptions& options, Context& context);

}  // namespace sonde::features
