#include "base/notes.h"

#include "base/text.h"

namespace sonde {

constexpr std::string_view erase_line = "\r\033[K";

void Notes::error(const Error& error) { say(error.summary(), error.remedy); }

void Notes::warn(const Error& error) {
  if (verbosity_ < 0) return;
  if (const std::lock_guard lock(mutex_); !warned_.insert(error.summary()).second) return;
  say("warning: " + error.summary(), error.remedy);
}

void Notes::note(std::string_view text) {
  if (verbosity_ >= 0) say(text, {});
}

void Notes::detail(std::string_view text) {
  if (verbosity_ > 0) say(text, {});
}

void Notes::status(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if ((text.empty() && !status_shown_) || !shows_status()) return;
  out_.print("{}{}", erase_line, printable(text));
  status_shown_ = !text.empty();
  (void)out_.flush();
}

void Notes::say(std::string_view text, std::string_view remedy) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(status_shown_, false)) out_.write(erase_line);
  out_.print("{}: ", speaker_);
  while (!text.empty()) out_.line(printable(take_until(text, '\n')));
  while (!remedy.empty()) out_.print("  {}\n", printable(take_until(remedy, '\n')));
  (void)out_.flush();  // There is nowhere left to report a failure.
}

}  // namespace sonde
