// Puts the terminal back as it was, however the process ends, and keeps messages from being lost behind a screen.
#pragma once
#include <string>
#include <string_view>

#include "base/file.h"

namespace sonde::tui {

// One at a time: signal handlers share its state.
class TerminalGuard {
 public:
  struct Signals {
    bool wants_redraw = false;  // The size has changed, or the process was stopped and has been continued.
    bool wants_suspend = false;
  };

  // `keyboard` is the terminal whose modes will be changed.
  explicit TerminalGuard(int keyboard);
  TerminalGuard(const TerminalGuard&) = delete;
  TerminalGuard& operator=(const TerminalGuard&) = delete;
  ~TerminalGuard();

  // From now on, what is written to standard error is kept, and passed on at the end.
  void hold_messages();
  std::string messages() const;
  int real_error_fd() const;

  // Call before changing the terminal. `undo` is the text that takes back what will be written to standard output.
  void arm(std::string_view undo);
  // Call once the terminal has been put back by other means.
  void disarm();
  // Puts it back, if it is armed.
  void restore();

  // Readable after a signal or a wake(), which any thread may call.
  int wake_fd() const { return wake_.get(); }
  void wake() const;
  Signals take_signals();
  // Once disarmed: stops the process as Ctrl-Z does, and returns when it is continued.
  static void suspend();

 private:
  UniqueFd wake_;
  UniqueFd held_;
  UniqueFd real_error_;
};

// Whether the descriptor is a terminal that this process may read and change without being stopped.
bool owns_terminal(int fd);

}  // namespace sonde::tui
