// Messages for the person at the terminal, apart from a command's output. Safe across threads.
#pragma once
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "base/output.h"
#include "base/result.h"

namespace sonde {

class Notes {
 public:
  explicit Notes(Output& out) : out_(out) {}

  void set_speaker(std::string name) { speaker_ = std::move(name); }  // Such as "sonde record".
  void set_verbosity(int level) { verbosity_ = level; }               // Below 0 only errors show; above 0 details too.
  int verbosity() const { return verbosity_; }

  void error(const Error& error);
  void warn(const Error& error);  // Something was lost, and the command goes on. Repeats are dropped.
  void note(std::string_view text);
  void detail(std::string_view text);

  // A line that the next one overwrites, shown only on a terminal. Empty text removes it.
  void status(std::string_view text);
  bool shows_status() const { return verbosity_ >= 0 && out_.is_terminal(); }

 private:
  void say(std::string_view text, std::string_view remedy);

  Output& out_;
  std::mutex mutex_;
  std::string speaker_ = "sonde";
  std::set<std::string> warned_;
  int verbosity_ = 0;
  bool status_shown_ = false;
};

}  // namespace sonde
