// Errors that say what failed, why, and what to do. They are returned; only the top of a command prints them.
#pragma once
#include <string>
#include <utility>

// An alias cannot carry the attribute, so the class gets it, before the library defines it.
namespace tl {
template <class T, class E>
class [[nodiscard]] expected;  // NOLINT(readability-identifier-naming)
}  // namespace tl
#include <tl/expected.hpp>

namespace sonde {

struct Error {
  std::string what;       // The thing that failed, in the user's terms.
  std::string why;        // The cause, with the values seen.
  std::string remedy;     // Empty when we know of none.
  bool is_usage = false;  // A wrong command line, which has its own exit status.

  std::string summary() const { return why.empty() ? what : what + ": " + why; }
};

template <typename T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

[[gnu::cold]] Failure fail(std::string what, std::string why = {}, std::string remedy = {});
[[gnu::cold]] Failure fail_usage(std::string what, std::string why = {}, std::string remedy = {});
[[gnu::cold]] Failure fail_errno(std::string what, int error_number, std::string remedy = {});

// The system's sentence for an errno, starting in lower case.
std::string errno_text(int error_number);

namespace detail {
template <typename T>
T unwrap(Result<T>&& result) {
  return *std::move(result);
}
inline void unwrap(Result<>&&) {}
}  // namespace detail

}  // namespace sonde

// Gives the value of a Result, or returns its error from the enclosing function.
#define SONDE_TRY(...)                                                         \
  ({                                                                           \
    auto sonde_tried = (__VA_ARGS__);                                          \
    if (!sonde_tried) return ::sonde::Failure(std::move(sonde_tried).error()); \
    ::sonde::detail::unwrap(std::move(sonde_tried));                           \
  })
