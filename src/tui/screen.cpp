#include "tui/screen.h"

#include <fcntl.h>
#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdlib>

#include <fmt/format.h>

#include "tui/browser.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

// <term.h> would define hundreds of macros with names such as `lines`.
extern "C" int setupterm(const char* name, int fd, int* problem);
extern "C" int del_curterm(struct term* terminal);
extern "C" struct term* set_curterm(struct term* terminal);

namespace sonde::tui {
namespace {

struct Look {
  attr_t without_colour;
  attr_t with_colour;
  short text_of_8, ground_of_8;  // -1 is the terminal's own.
  short text_of_256, ground_of_256;
};

// In the order of Ink. Text without a ground has one of the terminal's first eight colours, which suit its background.
constexpr Look looks[ink_count] = {
    {A_NORMAL, A_NORMAL, -1, -1, -1, -1},
    {A_NORMAL, A_NORMAL, -1, -1, 244, -1},
    {A_BOLD, A_BOLD, -1, -1, -1, -1},
    {A_BOLD, A_BOLD, COLOR_RED, -1, COLOR_RED, -1},
    {A_NORMAL, A_NORMAL, COLOR_GREEN, -1, COLOR_GREEN, -1},
    {A_BOLD, A_BOLD, COLOR_CYAN, -1, COLOR_CYAN, -1},
    {A_NORMAL, A_NORMAL, COLOR_MAGENTA, -1, COLOR_MAGENTA, -1},
    {A_NORMAL, A_NORMAL, COLOR_CYAN, -1, COLOR_CYAN, -1},
    {A_BOLD, A_BOLD, COLOR_YELLOW, -1, 172, -1},
    {A_REVERSE, A_BOLD, COLOR_WHITE, COLOR_BLUE, 255, 238},
    {A_BOLD | A_UNDERLINE, A_BOLD | A_UNDERLINE, -1, -1, -1, -1},
    {A_REVERSE, A_NORMAL, COLOR_BLACK, COLOR_CYAN, 231, 25},
    {A_NORMAL, A_NORMAL, COLOR_BLACK, COLOR_GREEN, 16, 151},
    {A_BOLD | A_UNDERLINE, A_NORMAL, COLOR_WHITE, COLOR_MAGENTA, 16, 213},
    {A_NORMAL, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 16, 209},
    {A_NORMAL, A_NORMAL, COLOR_WHITE, COLOR_RED, 16, 215},
    {A_NORMAL, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 16, 221},
    {A_NORMAL, A_NORMAL, COLOR_WHITE, COLOR_RED, 16, 216},
    {A_NORMAL, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 16, 222},
    {A_NORMAL, A_NORMAL, COLOR_WHITE, COLOR_RED, 16, 214},
};

// Without the delays, such as "$<2>", that ncurses would turn into pauses.
std::string capability(const char* name) {
  const char* found = ::tigetstr(name);
  std::string text = found ? found : "";
  for (size_t at = text.find("$<"); at != std::string::npos; at = text.find("$<"))
    text.erase(at, text.find('>', at) - at + 1);
  return text;
}

std::optional<Key> key_of(int code) {
  constexpr std::pair<int, Key> special[] = {
      {KEY_UP, key::up},         {KEY_DOWN, key::down},       {KEY_LEFT, key::left},   {KEY_RIGHT, key::right},
      {KEY_PPAGE, key::page_up}, {KEY_NPAGE, key::page_down}, {KEY_HOME, key::home},   {KEY_END, key::end},
      {KEY_BTAB, key::back_tab}, {KEY_F0 + 1, key::f1},       {KEY_ENTER, key::enter}, {KEY_BACKSPACE, key::backspace},
      {'\b', key::backspace},    {'\r', key::enter}};
  for (const auto& [known, meaning] : special) {
    if (code == known) return meaning;
  }
  return code < KEY_MIN ? std::optional(code) : std::nullopt;
}

}  // namespace

Result<std::unique_ptr<Screen>> Screen::open() {
  UniqueFd keyboard(::isatty(STDIN_FILENO) ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : ::open("/dev/tty", O_RDWR | O_CLOEXEC));
  if (!keyboard) return fail("there is no terminal to read keys from");

  const char* name = std::getenv("TERM");
  std::string undo;
  bool can_move = false;
  if (int problem = 0; ::setupterm(nullptr, STDOUT_FILENO, &problem) == OK) {
    can_move = !capability("cup").empty();
    for (const char* part : {"sgr0", "op", "cnorm", "rmkx", "rmcup"}) undo += capability(part);
    ::del_curterm(::set_curterm(nullptr));
  }
  if (!can_move) {
    return fail(fmt::format("the terminal '{}' is unknown, or cannot move its cursor", name ? name : ""), {},
                "set TERM, as to xterm-256color");
  }
  std::unique_ptr<Screen> result(new Screen(std::move(keyboard)));
  result->undo_ = std::move(undo);
  result->guard_.hold_messages();
  return result;
}

Screen::~Screen() {
  leave();
  if (screen_) ::delscreen(screen_);
  if (input_) std::fclose(input_);
}

// The guard's signal handlers come first, so ncurses installs none of its own.
Result<> Screen::enter() {
  guard_.arm(undo_);
  if (screen_) return {};  // The next refresh takes the terminal again.
  std::setlocale(LC_CTYPE, "");
  input_ = ::fdopen(::fcntl(keyboard_.get(), F_DUPFD_CLOEXEC, 0), "r");
  screen_ = input_ ? ::newterm(nullptr, stdout, input_) : nullptr;
  if (!screen_) return fail("cannot open the browser", "the terminal could not be set up", "use --stdio");
  ::cbreak();
  ::noecho();
  ::keypad(stdscr, true);
  ::nodelay(stdscr, true);
  ::typeahead(-1);
  if (!std::getenv("ESCDELAY")) ::set_escdelay(25);
  ::curs_set(0);
  choose_looks();
  return {};
}

void Screen::leave() {
  if (screen_ && !::isendwin()) ::endwin();
  guard_.disarm();
}

void Screen::choose_looks() {
  const char* no_colour = std::getenv("NO_COLOR");
  const bool has_colour =
      !(no_colour && *no_colour) && ::has_colors() && ::start_color() == OK && ::use_default_colors() == OK;
  for (const Look& look : looks) {
    const auto pair = static_cast<short>(looks_.size() + 1);
    const bool is_rich = COLORS >= 256;
    if (has_colour)
      ::init_pair(pair, is_rich ? look.text_of_256 : look.text_of_8, is_rich ? look.ground_of_256 : look.ground_of_8);
    looks_.push_back(has_colour ? look.with_colour | ::COLOR_PAIR(pair) : look.without_colour);
  }
}

void Screen::follow_size() {
  if (winsize size{}; ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
    ::resize_term(size.ws_row, size.ws_col);
  ::reset_prog_mode();
  ::clearok(curscr, true);
}

void Screen::paint(const Canvas& canvas) {
  std::vector<cchar_t> line;
  for (int y = 0; y < canvas.height(); ++y) {
    line.clear();
    for (int x = 0; x < canvas.width(); ++x) {
      const auto [character, ink] = canvas.at(x, y);
      if (!character) continue;
      const wchar_t text[] = {static_cast<wchar_t>(character), 0};
      const attr_t look = looks_[static_cast<size_t>(ink)];
      ::setcchar(&line.emplace_back(), text, look & ~A_COLOR, static_cast<short>(::PAIR_NUMBER(static_cast<int>(look))),
                 nullptr);
    }
    ::mvwadd_wchnstr(stdscr, y, 0, line.data(), static_cast<int>(line.size()));
  }
  ::wrefresh(stdscr);
}

bool Screen::wait(std::optional<std::chrono::steady_clock::time_point> deadline) {
  using std::chrono::milliseconds;
  const int64_t left =
      deadline ? std::chrono::ceil<milliseconds>(*deadline - std::chrono::steady_clock::now()).count() : 0;
  pollfd watched[] = {{.fd = keyboard_.get(), .events = POLLIN}, {.fd = guard_.wake_fd(), .events = POLLIN}};
  ::poll(watched, std::size(watched), deadline ? static_cast<int>(std::max<int64_t>(left, 0)) : -1);
  return !(watched[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

Result<> Screen::show(Browser& browser) {
  constexpr int redraw_key = 'L' - '@';
  SONDE_TRY(enter());
  const bool is_unicode = std::string_view(::nl_langinfo(CODESET)) == "UTF-8";
  for (bool is_there = true; is_there;) {
    const TerminalGuard::Signals signals = guard_.take_signals();
    if (signals.wants_suspend) {
      leave();
      TerminalGuard::suspend();
      SONDE_TRY(enter());
      ::wrefresh(stdscr);
    }
    if (signals.wants_suspend || signals.wants_redraw) follow_size();
    while (!browser.has_quit()) {
      const int code = ::wgetch(stdscr);
      if (code == ERR) break;
      if (code == redraw_key) follow_size();
      if (const auto pressed = key_of(code)) browser.press(*pressed);
    }
    const auto deadline = browser.advance();
    if (browser.has_quit()) break;
    Canvas canvas(COLS, LINES, is_unicode);
    browser.draw(canvas);
    paint(canvas);
    is_there = wait(deadline);
  }
  leave();
  return browser.failure() ? Failure(*browser.failure()) : Result<>();
}

}  // namespace sonde::tui
