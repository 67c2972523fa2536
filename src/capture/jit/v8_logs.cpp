#include "capture/jit/v8_logs.h"

#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "store/jit_search.h"

namespace sonde::capture {
namespace {

// Every kind of log that can be asked for starts with the libraries or the code that its entries refer to.
bool is_unwanted_log(const std::string& path) {
  const auto file = open_regular_file(path);
  Bytes start(256 << 10);
  const auto size = file ? read_fully(file->get(), start).value_or(0) : 0;
  const std::string_view text = as_text(start).substr(0, size);
  const auto has = [text](std::string_view entry) { return text.find(entry) != std::string_view::npos; };
  return file && !has("\nshared-library,") && !has("\ncode-creation,");
}

}  // namespace

void V8Logs::note_process(int32_t pid) {
  constexpr size_t max_folders = 4096;
  pids_.insert(pid);
  if (const auto running = store::describe_running(pid)) pids_.insert(running->own_pid);
  std::error_code error;
  const auto folder = std::filesystem::read_symlink(fmt::format("/proc/{}/cwd", pid), error);
  if (!error && folders_.size() < max_folders) folders_.insert(folder);
}

// As in isolate-0x55d0c8a4e000-1234-v8.log.
bool V8Logs::is_ours(std::string_view file_name) const {
  if (take_until(file_name, '-') != "isolate" || !take_until(file_name, '-').starts_with("0x")) return false;
  const auto pid = parse_unsigned(take_until(file_name, '-'));
  return pid && pids_.contains(*pid) && file_name == "v8.log";
}

void V8Logs::remove() const {
  if (pids_.empty()) return;
  for (const std::string& folder : folders_) {
    std::error_code error, ignored;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      if (is_ours(entry->path().filename().native()) && is_unwanted_log(entry->path()))
        std::filesystem::remove(entry->path(), ignored);
    }
  }
}

}  // namespace sonde::capture
