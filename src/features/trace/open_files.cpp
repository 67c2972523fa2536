#include "features/trace/open_files.h"

#include <fcntl.h>

namespace sonde::features {
namespace {

using tracepoints::ArgumentKind;

// Calls spell this flag in many ways, and their vocabularies know which.
bool asks_to_close_on_exec(const TracedCall& call) {
  for (size_t i = 0; i < call.syscall->arguments.size(); ++i) {
    const tracepoints::Vocabulary* vocabulary = call.syscall->arguments[i].vocabulary;
    if (!vocabulary) continue;
    for (const tracepoints::Vocabulary::Word& flag : vocabulary->flags) {
      if ((call.arguments[i] & flag.number) != 0 && flag.name == "CLOEXEC") return true;
    }
  }
  return false;
}

}  // namespace

std::string_view OpenFiles::name_of(int fd) const {
  const auto found = files_.find(fd);
  return found == files_.end() ? std::string_view() : found->second.name;
}

void OpenFiles::set(int fd, std::string_view name, bool closes_on_exec) {
  File& file = files_[fd];
  file.name = name;
  file.closes_on_exec = closes_on_exec;
}

void OpenFiles::enter(TracedCall& call) {
  if (call.syscall->outcome != tracepoints::Outcome::closed) return;
  call.closed_file.clear();
  const auto fd = static_cast<int>(call.arguments[0]);
  const auto found = files_.find(fd);
  if (fd < 0 || found == files_.end()) return;
  found->second.name.swap(call.closed_file);
  // Each fork copies the table, so one that was once large must not stay so.
  constexpr int max_kept_when_closed = 64;
  if (fd >= max_kept_when_closed) files_.erase(found);
}

void OpenFiles::leave(const TracedCall& call) {
  using tracepoints::Outcome;
  if (!call.syscall->changes_descriptors() || call.result < 0) return;
  const auto first = static_cast<int>(call.arguments[0]), result = static_cast<int>(call.result);
  if (!call.has_entry) {
    if (result > 0) set(result, {}, false);
    return;
  }
  switch (call.syscall->outcome) {
    case Outcome::opened:
      return set_opened(result, call, asks_to_close_on_exec(call));
    case Outcome::socket:
      return set_made(call, "socket");
    case Outcome::pipe:
      return set_made(call, "pipe");
    case Outcome::descriptor:
      return set_made(call, call.syscall->name);
    case Outcome::duplicate:
      return duplicate(first, result, asks_to_close_on_exec(call));
    case Outcome::fcntl:
      if (const auto command = static_cast<int>(call.arguments[1]); command == F_SETFD) {
        files_[first].closes_on_exec = (call.arguments[2] & FD_CLOEXEC) != 0;
      } else if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
        duplicate(first, result, command == F_DUPFD_CLOEXEC);
      }
      return;
    case Outcome::closed_range:
      for (auto& [fd, file] : files_) {
        if (fd < first || static_cast<uint32_t>(fd) > static_cast<uint32_t>(call.arguments[1]) || fd < 0) continue;
        file.closes_on_exec = true;
        if (!asks_to_close_on_exec(call)) file.name.clear();
      }
      return;
    case Outcome::directory:
      return call.syscall->takes(ArgumentKind::path) ? set_opened(working_folder, call, false)
                                                     : duplicate(first, working_folder, false);
    default:
      return;
  }
}

void OpenFiles::exec() {
  for (auto& [fd, file] : files_) {
    if (file.closes_on_exec) file.name.clear();
  }
}

void OpenFiles::set_opened(int fd, const TracedCall& call, bool closes_on_exec) {
  constexpr size_t longest_name = 4096;
  std::string_view path = call.copy(call.syscall->index_of(ArgumentKind::path)).value_or("");
  spare_.clear();
  if (!path.empty() && !path.starts_with('/')) {
    spare_ = name_of(call.syscall->takes(ArgumentKind::dirfd) ? static_cast<int>(call.arguments[0]) : working_folder);
    while (path.starts_with("./")) path.remove_prefix(2);
    if (path == "." && !spare_.empty()) path = {};
    if (!spare_.empty() && !path.empty() && !spare_.ends_with('/')) spare_ += '/';
  }
  spare_ += path;
  if (spare_.size() > longest_name) spare_.clear();  // A walk by chdir("..") makes it grow without end.
  set(fd, spare_, closes_on_exec);
}

void OpenFiles::set_made(const TracedCall& call, std::string_view name) {
  const bool closes_on_exec = asks_to_close_on_exec(call);
  if (!call.syscall->takes(ArgumentKind::fd_pair)) return set(static_cast<int>(call.result), name, closes_on_exec);
  const ByteSpan pair = as_bytes(call.copy(call.syscall->index_of(ArgumentKind::fd_pair)).value_or(""));
  for (size_t at = 0; at + sizeof(int) <= pair.size(); at += sizeof(int))
    set(load<int>(&pair[at]), name, closes_on_exec);
}

void OpenFiles::duplicate(int from, int to, bool closes_on_exec) {
  if (from == to) return;
  spare_ = name_of(from);  // The table may move as it grows.
  set(to, spare_, closes_on_exec);
}

}  // namespace sonde::features
