#include "base/output.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include <fmt/format.h>

#include "base/file.h"
#include "base/worker_pool.h"

namespace sonde {

constexpr size_t output_buffer_size = 64 << 10;

void Output::write(std::string_view text) {
  if (fd_ >= 0 && buffer_.size() + text.size() > output_buffer_size) {
    drain();
    if (text.size() >= output_buffer_size) return send(text);
  }
  buffer_ += text;
}

bool Output::lend(std::string_view text) {
  constexpr int roomy_pipe_size = 1 << 20;
  const int pipe_size = text.size() < output_buffer_size ? -1 : ::fcntl(fd_, F_GETPIPE_SZ);
  if (pipe_size < 0) {
    write(text);
    return false;
  }
  if (pipe_size < roomy_pipe_size) ::fcntl(fd_, F_SETPIPE_SZ, roomy_pipe_size);
  drain();
  const auto lend_some = [&](unsigned flags) {
    const iovec pages{const_cast<char*>(text.data()), text.size()};
    const ssize_t taken = text.empty() || failed() ? 0 : ::vmsplice(fd_, &pages, 1, flags);
    text.remove_prefix(std::max<ssize_t>(taken, 0));
    return taken;
  };
  yield_briefly_until([&] { return (lend_some(SPLICE_F_NONBLOCK) < 0 && errno != EAGAIN) || text.empty(); });
  while (lend_some(0) > 0) {
  }
  send(text);  // What the pipe did not take, or the error that says why.
  return true;
}

void Output::line(std::string_view text) {
  write(text);
  write("\n");
}

void Output::print_formatted(fmt::string_view format, fmt::format_args args) {
  fmt::memory_buffer text;
  fmt::vformat_to(fmt::appender(text), format, args);
  write({text.data(), text.size()});
}

Result<> Output::flush() {
  drain();
  if (failed()) return fail_errno("cannot write the output", error_);
  return {};
}

bool Output::reader_left() const { return error_ == EPIPE; }

bool Output::is_terminal() const { return fd_ >= 0 && ::isatty(fd_); }

void Output::drain() {
  if (fd_ < 0) return;
  send(buffer_);
  buffer_.clear();
}

void Output::send(std::string_view text) {
  if (failed()) return;
  if (const auto written = write_fully(fd_, as_bytes(text)); !written) error_ = written.error();
}

}  // namespace sonde
