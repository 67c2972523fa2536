// Sends standard output through the user's pager.
#pragma once
#include <sys/types.h>

namespace sonde::cli {

class Pager {
 public:
  Pager() = default;
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  ~Pager() { finish(); }

  // Does nothing unless standard output is a terminal and there is a pager: PERF_PAGER, PAGER, or the system's.
  // Messages for that terminal then go through the pager too, which would otherwise paint over them.
  void start();

  // Waits until the user leaves the pager. Flush the output first.
  void finish();

 private:
  pid_t child_ = 0;
  int terminal_out_ = -1;
  int terminal_err_ = -1;
};

}  // namespace sonde::cli
