// The real terminal, through ncurses. Nothing else in sonde knows of that library.
#pragma once
#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>

#include "base/result.h"
#include "tui/terminal_guard.h"
#include "tui/view.h"

struct screen;

namespace sonde::tui {

class Browser;

class Screen {
 public:
  // Standard output must be a terminal. Fails if it cannot show the browser. It holds back messages from
  // now on, but leaves the terminal as it is until `show`.
  static Result<std::unique_ptr<Screen>> open();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  TerminalGuard& guard() { return guard_; }

  // Returns when the browser has quit or the terminal has gone, with the terminal as it was.
  Result<> show(Browser& browser);

 private:
  explicit Screen(UniqueFd keyboard) : keyboard_(std::move(keyboard)), guard_(keyboard_.get()) {}

  Result<> enter();
  void leave();
  void choose_looks();
  void follow_size();
  void paint(const Canvas& canvas);
  // False if the terminal has gone.
  bool wait(std::optional<std::chrono::steady_clock::time_point> deadline);

  UniqueFd keyboard_;
  TerminalGuard guard_;
  std::string undo_;
  FILE* input_ = nullptr;
  ::screen* screen_ = nullptr;
  std::vector<uint32_t> looks_;  // The attributes of each ink.
};

}  // namespace sonde::tui
