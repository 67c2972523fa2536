#include "runtimes/process_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/file.h"

namespace sonde::runtimes {
namespace {

class LiveMemory : public ProcessMemory {
 public:
  explicit LiveMemory(UniqueFd fd) : fd_(std::move(fd)) {}

  size_t read_some(uint64_t address, std::span<std::byte> into) const override {
    if (address == 0 || address > INT64_MAX - into.size()) return 0;
    return std::max<ssize_t>(::pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(address)), 0);
  }

 private:
  UniqueFd fd_;
};

}  // namespace

Result<std::unique_ptr<ProcessMemory>> ProcessMemory::open(int32_t pid) {
  UniqueFd fd(::open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (fd) return std::make_unique<LiveMemory>(std::move(fd));
  const int error = errno;
  // The files of a process that is ending belong to root.
  if (error == ENOENT || error == ESRCH ||
      read_file(fmt::format("/proc/{}/statm", pid)).value_or("0 ").starts_with("0 "))
    return nullptr;
  const bool is_refused = error == EACCES || error == EPERM;
  return fail_errno("its memory cannot be read", error,
                    is_refused ? "run as root, let sonde start the program, or set kernel.yama.ptrace_scope to 0" : "");
}

std::optional<Bytes> ProcessMemory::read_bytes(uint64_t address, uint64_t size) const {
  if (size > max_read) return std::nullopt;
  Bytes bytes(size);
  return size == 0 || read_some(address, bytes) == size ? std::optional(std::move(bytes)) : std::nullopt;
}

std::optional<std::string> ProcessMemory::read_c_string(uint64_t address, size_t max_size) const {
  std::string text(max_size, ' ');
  text.resize(read_some(address, std::as_writable_bytes(std::span(text))));
  const size_t end = text.find('\0');
  return end == text.npos ? std::nullopt : std::optional(text.substr(0, end));
}

}  // namespace sonde::runtimes
