// What one process's descriptors stand for, followed through its system calls. Asking procfs instead would give the
// answer of a later moment, when the number may belong to another file.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "features/trace/traced_call.h"

namespace sonde::features {

class OpenFiles {
 public:
  static constexpr int working_folder = -100;  // AT_FDCWD.

  std::string_view name_of(int fd) const;  // Empty if unknown.
  void set(int fd, std::string_view name, bool closes_on_exec);

  void enter(TracedCall& call);
  void leave(const TracedCall& call);
  void exec();

 private:
  struct File {
    std::string name;  // Emptied rather than erased, to keep its memory.
    bool closes_on_exec = false;
  };

  void set_opened(int fd, const TracedCall& call, bool closes_on_exec);
  void set_made(const TracedCall& call, std::string_view name);
  void duplicate(int from, int to, bool closes_on_exec);

  absl::flat_hash_map<int, File> files_;
  std::string spare_;
};

}  // namespace sonde::features
