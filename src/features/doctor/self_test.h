// Chooses and runs the checks of `sonde test`, and cleans up after each, however it ends.
#pragma once
#include "base/notes.h"
#include "features/doctor/trial.h"

namespace sonde::features {

struct NumberedCheck {
  size_t number = 0;
  Check check;
};

// Each word is a number, or a part of a name in any letter case. No words choose all; one that matches none is an
// error.
Result<std::vector<NumberedCheck>> choose_checks(const Words& words);

void list_checks(Output& out, std::span<const NumberedCheck> checks);

struct SelfTestOptions {
  bool forks = true;  // A check then has a time limit, and may crash without ending the rest.
  bool verbose = false;
  unsigned runs = 1;
  std::vector<size_t> left_out;  // By number.
};

struct SelfTestOutcome {
  size_t failures = 0;
  int stop_signal = 0;
};

// Call it before any thread has started.
Result<SelfTestOutcome> run_checks(std::span<const NumberedCheck> checks, const SelfTestOptions& options,
                                   kernel::Kernel& kernel, const RunCommand& run, Output& out, Notes& notes);

}  // namespace sonde::features
