// Starts the user's web browser.
#pragma once
#include "base/result.h"

namespace sonde::features {

// With $BROWSER, or else xdg-open. Does not wait for it.
Result<> open_in_web_browser(const std::string& address);

}  // namespace sonde::features
