// Makes long C++ and Rust names fit, giving up first what says least about which function it is.
#pragma once
#include <string>
#include <string_view>

namespace sonde::tui {

// In turn, until it fits: the library's usual spellings, the parameters, template arguments from the innermost out, the
// return type, the outer namespaces, and at last the middle of what is left.
std::string shorten_name(std::string_view name, int width);

}  // namespace sonde::tui
