// From the names that compilers give symbols to those in the source: C++, Rust, D, OCaml, Fortran, Objective-C, Free
// Pascal, Ada and Haskell.
#pragma once
#include <string>
#include <string_view>

namespace sonde::image {

// The names of these languages could as well be C's, so they count only in a file that has the language's runtime.
struct AmbiguousLanguages {
  bool ada = false;
  bool haskell = false;

  void note_symbol(std::string_view name);
};

// A name that is not mangled, or is damaged, comes back as it is. A suffix such as "@plt" is kept. With
// parameters, this is the spelling that perf prints. Safe across threads.
std::string demangle(std::string_view name, bool with_parameters = true, AmbiguousLanguages languages = {});

}  // namespace sonde::image
