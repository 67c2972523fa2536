#include "support/sandbox.h"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "command/dispatch.h"
#include "features/catalog.h"

namespace sonde::testing {

Sandbox::Sandbox() : folder_(std::filesystem::temp_directory_path() / "sonde-test-XXXXXX") {
  if (!::mkdtemp(folder_.data())) ADD_FAILURE() << "cannot make " << folder_;
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Sandbox::path(std::string_view name) const {
  return name.empty() ? folder_ : fmt::format("{}/{}", folder_, name);
}

std::string Sandbox::write(std::string_view name, std::string_view content) const {
  const std::filesystem::path file = path(name);
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

Outcome Sandbox::run(std::string_view script) const {
  const std::string tests = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  write(".script", fmt::format("export RUSTUP_HOME=${{RUSTUP_HOME:-$HOME/.rustup}}\n"
                               "export HOME=$PWD PATH='{0}':$PATH PROGRAMS='{0}/programs' LC_ALL=C DEBUGINFOD_URLS=\n"
                               "unset PERF_BUILDID_DIR PERF_CONFIG XDG_CACHE_HOME SONDE_THREADS\n"
                               "set -o pipefail\n{1}\n",
                               tests, script));
  const std::string command = fmt::format("cd '{}' && timeout -k 2 150 bash .script </dev/null >.out 2>.err", folder_);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): tests are shell scripts.
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), read_file(path(".out")).value_or(""),
          read_file(path(".err")).value_or("")};
}

std::string Sandbox::must(std::string_view script) const {
  const Outcome outcome = run(fmt::format("set -e\n{}", script));
  EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
  return outcome.out;
}

Outcome run_in_process(std::vector<std::string> words) {
  return run_in_process(*kernel::make_real_kernel(), std::move(words));
}

Outcome run_in_process(kernel::Kernel& kernel, std::vector<std::string> words) {
  Output out, err;
  Notes notes(err);
  Context context{.out = out, .err = err, .notes = notes, .kernel = kernel, .catalog = features::command_catalog()};
  words.insert(words.begin(), "sonde");
  context.command_line = std::move(words);
  const Exit exit = command::dispatch(context);
  return {exit.signal ? 128 + exit.signal : exit.status, out.text(), err.text()};
}

bool is_installed(std::string_view program) { return Sandbox().run(fmt::format("command -v {}", program)).status == 0; }

}  // namespace sonde::testing
