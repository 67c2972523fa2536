// Downloads by build id from the servers in DEBUGINFOD_URLS, into libdebuginfod's own cache. Safe across threads.
#pragma once
#include <atomic>

#include "base/lazy.h"
#include "base/notes.h"
#include "image/elf_file.h"

namespace sonde::store {

class Debuginfod {
 public:
  enum class Part { executable, debug_info };

  explicit Debuginfod(Notes& notes) : notes_(notes) {}

  static bool is_configured();

  // Null if no server is set or has it. `name` is for messages.
  std::shared_ptr<const image::ElfFile> fetch(Part part, const BuildId& id, std::string_view name) const;
  // Where the library has put the source file that the build's debug info calls `path`.
  std::optional<std::string> fetch_source(const BuildId& id, std::string_view path) const;

 private:
  struct Library;

  // The place of the file that `find(library, client, id, &place)` gets.
  template <typename Find>
  std::optional<std::string> download(const BuildId& id, std::string_view name, Find find) const;
  void report_failure(int error_number, std::string_view name) const;

  Notes& notes_;
  Lazy<std::shared_ptr<const Library>> library_;
  mutable std::atomic<bool> unreachable_ = false;  // So that a dead server costs one time-out, not one for each file.
};

}  // namespace sonde::store
