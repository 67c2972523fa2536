// That an operation which SPE sampled was on scalable vectors. It travels as the sample's raw data.
#pragma once
#include "perfdata/sample.h"

namespace sonde::itrace {

struct VectorNote {
  // 0 for any other sample.
  static char predicate_of(const perfdata::Sample& sample) {
    const std::string_view text = as_text(sample.raw);
    const bool is_note = text.size() == sizeof(VectorNote) && text.starts_with("sve");
    return is_note && std::string_view(".pe").find(text.back()) != text.npos ? text.back() : '\0';
  }

  std::array<char, 3> mark{'s', 'v', 'e'};
  char predicate = '.';  // Or 'p' if it left out some elements, or 'e' if all.
};

}  // namespace sonde::itrace
