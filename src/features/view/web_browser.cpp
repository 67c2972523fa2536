#include "features/view/web_browser.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "base/text.h"

namespace sonde::features {

Result<> open_in_web_browser(const std::string& address) {
  const auto variable = [](const char* name) { return std::string_view(::getenv(name) ? ::getenv(name) : ""); };
  const std::string what = "cannot open a browser",
                    remedy = "open the address yourself; from another machine, use ssh -L";
  std::string_view browsers = variable("BROWSER");
  std::vector<std::string> words;
  for (const std::string_view word : split_list(take_until(browsers, ':'), ' ')) {
    if (word != "%s") words.emplace_back(word);
  }
  if (words.empty()) {
    if (::geteuid() == 0 && !variable("SUDO_USER").empty())
      return fail(what, "under sudo it would run as root", remedy);
    if (variable("DISPLAY").empty() && variable("WAYLAND_DISPLAY").empty())
      return fail(what, "there is no display", remedy);
    words = {"xdg-open"};
  }
  words.push_back(address);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  // In a session of its own, it is spared our Ctrl-C.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  const int error = ::posix_spawnp(nullptr, arguments[0], &files, &attributes, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&files);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) return fail(what, words[0] + ": " + errno_text(error), remedy);
  return {};
}

}  // namespace sonde::features
