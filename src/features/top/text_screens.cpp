#include "features/top/text_screens.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "tui/terminal_guard.h"

namespace sonde::features {
namespace {

constexpr size_t rows_in_a_pipe = 20;
constexpr size_t rule_in_a_pipe = 79;

class TopPrinter {
 public:
  TopPrinter(LiveProfile& profile, const TopOptions& options, Context& context)
      : profile_(profile), options_(options), context_(context), arrangement_(options.arrangement) {
    arrangement_.lists_code = false;
  }

  Result<> run() {
    // Reading a terminal from the background would stop the process.
    if (::isatty(STDIN_FILENO) && !tui::owns_terminal(STDIN_FILENO)) keys_fd_ = -1;
    if (context_.out.is_terminal()) guard_.hold_messages();
    take_single_keys();
    for (auto pause = std::min(profile_.interval(), tui::first_interval); wait(pause); pause = profile_.interval()) {
      const bool is_last = profile_.has_ended();
      SONDE_TRY(profile_.end_interval());
      SONDE_TRY(print_screen());
      if (!context_.out.flush()) break;  // Whoever runs the command reports it.
      if (is_last) {
        context_.notes.note("all that was measured has ended");
        break;
      }
    }
    return {};
  }

 private:
  void take_single_keys() {
    termios modes{};
    if (!tui::owns_terminal(keys_fd_) || ::tcgetattr(keys_fd_, &modes) != 0) return;
    guard_.arm({});
    modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    ::tcsetattr(keys_fd_, TCSANOW, &modes);
  }

  // False if it is time to quit.
  bool wait(std::chrono::milliseconds pause) {
    using Clock = std::chrono::steady_clock;
    for (const auto deadline = Clock::now() + pause; Clock::now() < deadline;) {
      std::array<pollfd, 4> watched{{{.fd = keys_fd_, .events = POLLIN},
                                     {.fd = profile_.ended_fd(), .events = POLLIN},
                                     {.fd = STDOUT_FILENO},
                                     {.fd = guard_.wake_fd(), .events = POLLIN}}};
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      ::poll(watched.data(), watched.size(), std::max(0, static_cast<int>(left.count())));
      if (watched[0].revents && !read_keys()) return false;
      if (watched[1].revents) break;
      if (watched[2].revents & (POLLERR | POLLHUP | POLLNVAL)) return false;
      if (guard_.take_signals().wants_suspend) {
        guard_.restore();
        tui::TerminalGuard::suspend();
        take_single_keys();
      }
    }
    return true;
  }

  bool read_keys() {
    char key = 0;
    if (::read(keys_fd_, &key, 1) <= 0) keys_fd_ = -1;
    if (key == 'z') profile_.set_decays(!profile_.decays());
    if (key == 'K') arrangement_.hides_kernel = !arrangement_.hides_kernel;
    if (key == 'U') arrangement_.hides_user = !arrangement_.hides_user;
    return key != 'q' && key != 'Q';
  }

  Result<> print_screen() {
    profile::Snapshot snapshot = SONDE_TRY(profile_.arrange(arrangement_));
    winsize size{};
    const bool is_screen =
        context_.out.is_terminal() && ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1;
    std::vector<profile::Table> tables = std::exchange(snapshot.profile.tables, {});
    const auto names_of = [&](const profile::Table& table) {
      std::vector<std::string_view> names;
      names.reserve(table.events.size());
      for (const uint32_t event : table.events) names.emplace_back(snapshot.event_names[event]);
      return fmt::to_string(fmt::join(names, "/"));
    };
    std::erase_if(tables, [&](const profile::Table& table) { return profile_.is_dummy(table.events.front()); });
    std::vector<std::string> names;
    std::ranges::transform(tables, std::back_inserter(names), names_of);

    Output text;
    const LiveProfile::Activity activity = profile_.activity();
    text.print("   PerfTop:{:8.0f} irqs/sec  kernel:{:4.1f}%  lost: {} [{} {}],  ({})\n{}\n\n",
               activity.samples_per_second, activity.kernel_percent, activity.lost, profile_.rate_text(),
               fmt::join(names, "/"), profile_.target_text(),
               std::string(is_screen ? size.ws_col : rule_in_a_pipe, '-'));
    const size_t fitting =
        is_screen ? std::max<size_t>(5, size.ws_row / std::max<size_t>(1, tables.size())) - 4 : rows_in_a_pipe;
    for (size_t i = 0; i < tables.size(); ++i) {
      if (tables.size() > 1) text.print("# {}\n", names[i]);
      print_table(text, std::move(tables[i]), snapshot, options_.entries ? options_.entries : fitting);
    }
    if (is_screen) {
      paint(text.text(), size.ws_row - 1);
    } else {
      context_.out.write(text.text());
    }
    return {};
  }

  void print_table(Output& text, profile::Table table, profile::Snapshot& snapshot, size_t max_rows) {
    text::ReportStyle style = options_.view.style;
    style.quiet = true;
    if (const uint64_t least = options_.least_period; least > 0)
      std::erase_if(table.rows,
                    [least](const profile::Row& row) { return row.measures.front().with_children.period <= least; });
    if (table.rows.size() > max_rows) table.rows.resize(max_rows);
    snapshot.profile.tables.clear();
    snapshot.profile.tables.push_back(std::move(table));
    profile_.with_recording([&](resolve::Recording& recording) {
      text::print_report(text, snapshot.profile, snapshot.query, style, recording);
    });
  }

  // With wrapping off, the terminal cuts long lines itself.
  void paint(std::string_view text, size_t max_lines) {
    context_.out.write("\033[H\033[2J\033[?7l");
    for (size_t line = 0; line < max_lines && !text.empty(); ++line) context_.out.line(take_until(text, '\n'));
    context_.out.write("\033[?7h");
  }

  LiveProfile& profile_;
  const TopOptions& options_;
  Context& context_;
  profile::Arrangement arrangement_;
  int keys_fd_ = STDIN_FILENO;
  tui::TerminalGuard guard_{STDIN_FILENO};
};

}  // namespace

Result<> print_top_screens(LiveProfile& profile, const TopOptions& options, Context& context) {
  return TopPrinter(profile, options, context).run();
}

}  // namespace sonde::features
