// Records a program of tests/programs/runtimes, and gives its stacks as `script` prints them.
#pragma once
#include "support/sandbox.h"

namespace sonde::testing {

struct PrintedFrame {
  std::string name;
  std::string dso;   // The last part of its path, as in "[python]".
  std::string line;  // "FILE:LINE", without the folder. Empty for native frames.
};
using PrintedStack = std::vector<PrintedFrame>;  // The outermost first.

// Starts the command, which must print a line when it is ready, and runs `record OPTIONS -p` on it for a while.
// Gives what that says. The recording is perf.data.
std::string record_running(const Sandbox& sandbox, std::string_view command, std::string_view options = "-g",
                           double seconds = 1);
std::vector<PrintedStack> printed_stacks(const Sandbox& sandbox, std::string_view file = "perf.data");

// The names of one DSO's frames, joined by semicolons.
std::string script_part(const PrintedStack& stack, std::string_view dso);

// For the programs called "alternate". A name counts if it has a0 to a20 or b0 to b20 as a word.
struct Alternation {
  size_t samples = 0;
  size_t whole = 0;
  size_t at_full_depth = 0;
  std::vector<std::string> impossible;
};
Alternation check_alternation(const std::vector<PrintedStack>& stacks, std::string_view dso);

}  // namespace sonde::testing
