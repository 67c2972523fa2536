// The lines of a text file, however it was saved: without a byte order mark, CRs, outer spaces or blank lines.
//
//   for (LineReader lines(text); const auto line = lines.next();) ...
#pragma once
#include <optional>
#include <string_view>

#include "base/text.h"

namespace sonde {

class LineReader {
 public:
  explicit LineReader(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  }

  std::optional<std::string_view> next() {
    while (!rest_.empty()) {
      ++number_;
      if (const std::string_view line = trim(take_until(rest_, '\n')); !line.empty()) return line;
    }
    return std::nullopt;
  }

  size_t number() const { return number_; }  // Of the line last returned, from 1.

 private:
  std::string_view rest_;
  size_t number_ = 0;
};

}  // namespace sonde
