#include "base/regex.h"

namespace sonde {

std::optional<Regex> Regex::compile(const std::string& pattern) {
  auto compiled = std::make_unique<regex_t>();
  if (::regcomp(compiled.get(), pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return std::nullopt;
  Regex regex;
  regex.compiled_.reset(compiled.release(), [](regex_t* done) {
    ::regfree(done);
    delete done;
  });
  return regex;
}

}  // namespace sonde
