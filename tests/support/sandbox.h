// A scratch folder in which a test writes files and runs real programs, away from the user's settings and caches.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "kernel/kernel.h"

namespace sonde::testing {

struct Outcome {
  int status = 0;  // 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
};

class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  std::string path(std::string_view name = {}) const;
  // These return the file's path.
  std::string write(std::string_view name, std::string_view content) const;
  std::string write(std::string_view name, ByteSpan content) const { return write(name, as_text(content)); }

  // Runs a bash script here, with this folder as HOME. `sonde` is the binary under test, and $PROGRAMS is
  // tests/programs.
  Outcome run(std::string_view script) const;
  // As run, but the test fails unless the script succeeds. Returns its standard output.
  std::string must(std::string_view script) const;

 private:
  std::string folder_;
};

// Runs a command in-process. The words are those after "sonde".
Outcome run_in_process(std::vector<std::string> words);
Outcome run_in_process(kernel::Kernel& kernel, std::vector<std::string> words);

bool is_installed(std::string_view program);

}  // namespace sonde::testing
