// Buffered text output, to a descriptor or, for tests, into a string. For one thread at a time.
#pragma once
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "base/result.h"

namespace sonde {

class Output {
 public:
  Output() = default;  // Keeps everything for text().
  explicit Output(int fd) : fd_(fd) {}
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() { drain(); }

  void write(std::string_view text);
  // As write, but a pipe is given the pages of a long text rather than a copy, which is several times as fast. If this
  // returns true the bytes must never change again, as the reader may pass the pages on. They may be unmapped.
  [[nodiscard]] bool lend(std::string_view text);
  void line(std::string_view text = {});
  template <typename... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
#if FMT_VERSION >= 100000
    print_formatted(format.get(), fmt::make_format_args(args...));
#else
    print_formatted(format, fmt::make_format_args(args...));
#endif
  }

  // Reports the first failed write. After one, further output is dropped.
  Result<> flush();
  bool failed() const { return error_ != 0; }
  // Whoever read the output has stopped, as `head` does: no reason for a message.
  bool reader_left() const;

  bool is_terminal() const;
  const std::string& text() const { return buffer_; }

 private:
  void print_formatted(fmt::string_view format, fmt::format_args args);
  void drain();
  void send(std::string_view text);

  int fd_ = -1;
  int error_ = 0;
  std::string buffer_;
};

}  // namespace sonde
