// Names in formats that have a separator and no way to quote.
#pragma once
#include <string>
#include <string_view>

namespace sonde {

// From `start` on, puts a dot for the separator's first character, as perf does. For a dot it puts an underscore.
void hide_separator(std::string& text, std::string_view separator, size_t start = 0);

}  // namespace sonde
