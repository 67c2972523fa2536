#include "capture/control_channel.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::capture {
namespace {

// A copy, because the workload may use the original to send the commands.
Result<UniqueFd> copy_control_descriptor(std::string_view number) {
  const auto fd = parse_unsigned(number);
  if (!fd || *fd > INT32_MAX)
    return fail_usage("cannot use --control", fmt::format("'{}' is not a descriptor", number));
  UniqueFd copy(::fcntl(static_cast<int>(*fd), F_DUPFD_CLOEXEC, 0));
  if (!copy) return fail_errno(fmt::format("cannot use descriptor {} for --control", *fd), errno);
  return copy;
}

// For reading and writing, so that it neither waits for the other side nor ends when that closes it.
Result<UniqueFd> open_control_fifo(std::string_view name) {
  const std::string path(name), what = fmt::format("cannot use {} for --control", name);
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno(what, errno, "make it with mkfifo");
  if (!S_ISFIFO(status.st_mode)) return fail(what, "it is not a FIFO", "make one with mkfifo");
  UniqueFd fifo(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!fifo) return fail_errno(what, errno);
  return fifo;
}

}  // namespace

Result<ControlChannel> ControlChannel::open(std::string_view description) {
  const std::string_view kind = take_until(description, ':');
  const std::vector<std::string_view> names = split_list(description);
  if ((kind != "fd" && kind != "fifo") || names.empty() || names.size() > 2) {
    return fail_usage("cannot use --control", "it takes fd:CONTROL[,ACK] or fifo:CONTROL[,ACK]");
  }
  const auto open_one = kind == "fd" ? copy_control_descriptor : open_control_fifo;
  ControlChannel channel;
  channel.commands_ = SONDE_TRY(open_one(names[0]));
  if (names.size() == 2) channel.acknowledgements_ = SONDE_TRY(open_one(names[1]));
  return channel;
}

void ControlChannel::receive() {
  char buffer[256];
  const ssize_t size = ::read(commands_.get(), buffer, sizeof buffer);
  if (size > 0) received_.append(buffer, size);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
    commands_.reset();
    received_ += '\n';
  }
}

std::optional<std::string> ControlChannel::next_command() {
  constexpr std::string_view endings("\n\0", 2);
  for (size_t end = 0; (end = received_.find_first_of(endings)) != std::string::npos;) {
    std::string command = lower_case(trim(std::string_view(received_).substr(0, end)));
    received_.erase(0, end + 1);
    if (!command.empty()) return command;
  }
  // perf also takes a command that has no ending.
  for (const std::string_view whole : {"enable", "disable", "ping", "stop", "snapshot", "evlist"}) {
    if (received_ == whole) return std::exchange(received_, {});
  }
  constexpr size_t longest_command = 4096;
  if (received_.size() > longest_command) received_.resize(longest_command);
  return std::nullopt;
}

void ControlChannel::acknowledge() {
  // Clients of perf read five bytes, the NUL included. One that has left needs no answer.
  if (acknowledgements_) (void)write_fully(acknowledgements_.get(), as_bytes(std::string_view("ack\n\0", 5)));
}

}  // namespace sonde::capture
