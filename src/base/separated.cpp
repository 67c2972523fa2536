#include "base/separated.h"

#include <absl/strings/str_replace.h>

namespace sonde {

void hide_separator(std::string& text, std::string_view separator, size_t start) {
  if (separator.empty()) return;
  // Other characters of UTF-8 share the first byte.
  size_t size = 1;
  while (size < separator.size() && (separator[size] & 0xc0) == 0x80) ++size;
  const std::string first(separator.substr(0, size));
  if (text.find(first, start) == std::string::npos) return;
  text.replace(start, std::string::npos, absl::StrReplaceAll(text.substr(start), {{first, first == "." ? "_" : "."}}));
}

}  // namespace sonde
