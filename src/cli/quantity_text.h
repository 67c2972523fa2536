// Sizes and times, as people read them.
#pragma once
#include <string>

namespace sonde {

std::string size_text(double bytes);            // "512 B", "57.2 MB". A kilobyte is 1024 bytes.
std::string duration_text(double nanoseconds);  // "850 ns", "1.07 ms", "12.3 s".

}  // namespace sonde
