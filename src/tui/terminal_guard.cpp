#include "tui/terminal_guard.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <new>

namespace sonde::tui {
namespace {

constexpr int ending_signals[] = {SIGHUP, SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU,
                                  SIGILL, SIGABRT, SIGFPE,  SIGSEGV, SIGBUS,  SIGTRAP, SIGSYS,  SIGXFSZ};
constexpr int screen_signals[] = {SIGWINCH, SIGCONT, SIGTSTP};

struct GuardState {
  int keyboard = -1;
  int wake = -1;
  int real_error = -1;
  std::atomic<int> held = -1;
  termios modes{};
  std::array<char, 256> undo{};
  size_t undo_size = 0;
  std::atomic<bool> is_armed = false;
  std::atomic<bool> wants_redraw = false;
  std::atomic<bool> wants_suspend = false;
  std::array<struct sigaction, NSIG> earlier{};
  std::new_handler earlier_new_handler = nullptr;
};
GuardState guarded;

// These two are safe in a signal handler.
void put_terminal_back() {
  if (!guarded.is_armed.exchange(false)) return;
  std::ignore = write_fully(STDOUT_FILENO, std::as_bytes(std::span(guarded.undo).first(guarded.undo_size)));
  ::tcsetattr(guarded.keyboard, TCSANOW, &guarded.modes);
}

void pass_on_messages() {
  const int held = guarded.held.exchange(-1);
  if (held < 0) return;
  ::dup2(guarded.real_error, STDERR_FILENO);
  std::array<std::byte, 1024> piece{};
  for (uint64_t offset = 0;; offset += piece.size()) {
    const size_t size = read_fully_at(held, piece, offset).value_or(0);
    std::ignore = write_fully(STDERR_FILENO, std::span(piece).first(size));
    if (size < piece.size()) return;
  }
}

// The signal is blocked until this returns, and then does what it would have done.
void on_ending_signal(int signal) {
  put_terminal_back();
  pass_on_messages();
  ::sigaction(signal, &guarded.earlier[signal], nullptr);
  std::raise(signal);
}

void on_screen_signal(int signal) {
  const int interrupted_error = errno;
  (signal == SIGTSTP ? guarded.wants_suspend : guarded.wants_redraw) = true;
  ::eventfd_write(guarded.wake, 1);
  errno = interrupted_error;
}

void on_no_memory() {
  put_terminal_back();
  pass_on_messages();
  std::set_new_handler(guarded.earlier_new_handler);
}

// A signal that is ignored stays so. A handler that asks for a fault's details may mend the fault, so it stays too.
void take_over_signal(int signal, void (*handler)(int)) {
  struct sigaction& earlier = guarded.earlier[signal];
  ::sigaction(signal, nullptr, &earlier);
  if ((earlier.sa_flags & SA_SIGINFO) || earlier.sa_handler == SIG_IGN) return;
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

TerminalGuard::TerminalGuard(int keyboard) : wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  guarded.keyboard = keyboard;
  guarded.wake = wake_.get();
  for (const int signal : ending_signals) take_over_signal(signal, on_ending_signal);
  guarded.earlier_new_handler = std::set_new_handler(on_no_memory);
}

TerminalGuard::~TerminalGuard() {
  restore();
  pass_on_messages();
  for (const int signal : ending_signals) ::sigaction(signal, &guarded.earlier[signal], nullptr);
  std::set_new_handler(guarded.earlier_new_handler);
}

void TerminalGuard::hold_messages() {
  held_.reset(::memfd_create("messages", MFD_CLOEXEC));
  real_error_.reset(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!held_ || !real_error_) return;
  guarded.real_error = real_error_.get();
  guarded.held = held_.get();
  ::dup2(held_.get(), STDERR_FILENO);
}

std::string TerminalGuard::messages() const {
  if (!held_) return {};
  std::string text(std::max<off_t>(0, ::lseek(held_.get(), 0, SEEK_CUR)), '\0');
  text.resize(read_fully_at(held_.get(), std::as_writable_bytes(std::span(text)), 0).value_or(0));
  return text;
}

int TerminalGuard::real_error_fd() const { return real_error_ ? real_error_.get() : STDERR_FILENO; }

void TerminalGuard::arm(std::string_view undo) {
  if (guarded.is_armed) return;
  guarded.undo_size = undo.copy(guarded.undo.data(), guarded.undo.size());
  ::tcgetattr(guarded.keyboard, &guarded.modes);
  for (const int signal : screen_signals) take_over_signal(signal, on_screen_signal);
  guarded.is_armed = true;
}

void TerminalGuard::disarm() {
  guarded.undo_size = 0;
  restore();
}

void TerminalGuard::restore() {
  if (!guarded.is_armed) return;
  put_terminal_back();
  for (const int signal : screen_signals) ::sigaction(signal, &guarded.earlier[signal], nullptr);
}

void TerminalGuard::wake() const { ::eventfd_write(wake_.get(), 1); }

TerminalGuard::Signals TerminalGuard::take_signals() {
  eventfd_t count = 0;
  ::eventfd_read(wake_.get(), &count);
  return {guarded.wants_redraw.exchange(false), guarded.wants_suspend.exchange(false)};
}

void TerminalGuard::suspend() { std::raise(SIGTSTP); }

bool owns_terminal(int fd) {
  if (!::isatty(fd)) return false;
  const pid_t foreground = ::tcgetpgrp(fd);
  return foreground <= 0 || foreground == ::getpgrp();  // Job control covers only the controlling terminal.
}

}  // namespace sonde::tui
