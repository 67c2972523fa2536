#include "base/result.h"

#include <system_error>

#include <absl/strings/ascii.h>

namespace sonde {

Failure fail(std::string what, std::string why, std::string remedy) {
  return Failure(Error{std::move(what), std::move(why), std::move(remedy)});
}

Failure fail_usage(std::string what, std::string why, std::string remedy) {
  return Failure(Error{std::move(what), std::move(why), std::move(remedy), true});
}

Failure fail_errno(std::string what, int error_number, std::string remedy) {
  return fail(std::move(what), errno_text(error_number), std::move(remedy));
}

std::string errno_text(int error_number) {
  std::string text = std::generic_category().message(error_number);
  text[0] = absl::ascii_tolower(text[0]);
  return text;
}

}  // namespace sonde
