// C++ and Rust names as people write them.
#pragma once
#include <string>
#include <string_view>

namespace sonde::image {

// A name that is not mangled comes back as it is. A suffix such as "@plt" is kept. Safe across threads.
// With parameters, this is the spelling that perf prints.
std::string demangle(std::string_view name, bool with_parameters = true);

}  // namespace sonde::image
