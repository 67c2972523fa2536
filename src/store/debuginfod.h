// Downloads by build id from the servers in DEBUGINFOD_URLS, into libdebuginfod's own cache. Safe across threads.
#pragma once
#include <atomic>
#include <map>
#include <mutex>

#include "base/notes.h"
#include "image/elf/elf_file.h"

namespace sonde::store {

class Debuginfod {
 public:
  enum class Part { executable, debug_info };

  explicit Debuginfod(Notes& notes) : notes_(notes) {}

  static bool is_configured();

  // Null if no server is set or has it. `name` is for messages.
  std::shared_ptr<const image::ElfFile> fetch(Part part, const BuildId& id, std::string_view name) const;
  // Where the library has put the source file that the build's debug info calls `path`. A path can tell much, so it
  // goes only to the servers that have that debug info, and so know it already.
  std::optional<std::string> fetch_source(const BuildId& id, std::string_view path) const;

 private:
  struct Request;

  // The place of the file. If only its presence is asked for, any text.
  std::optional<std::string> download(const Request& request) const;
  std::string servers_that_have(const BuildId& id, std::string_view name) const;
  void report_failure(int error_number, std::string_view name) const;

  Notes& notes_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::string> servers_by_build_;
  mutable std::atomic<bool> unreachable_ = false;  // So that a dead server costs one time-out, not one for each file.
};

}  // namespace sonde::store
