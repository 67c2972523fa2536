// Extended regular expressions, which perf's options and files use. Copies share one compiled form.
#pragma once
#include <regex.h>

#include <memory>
#include <optional>
#include <string>

namespace sonde {

class Regex {
 public:
  static std::optional<Regex> compile(const std::string& pattern);  // Empty if it is not valid.

  bool is_found_in(const std::string& text) const {
    return ::regexec(compiled_.get(), text.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  Regex() = default;

  std::shared_ptr<regex_t> compiled_;
};

}  // namespace sonde
