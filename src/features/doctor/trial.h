// What one check of the self-test has to work with: sonde's commands, its workloads and a scratch folder.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "base/output.h"
#include "features/doctor/diagnosis.h"

namespace sonde::features {

using Words = std::vector<std::string>;

struct Ran {
  int status = 0;
  int signal = 0;  // That told the command to stop.
  std::string out;
  std::string err;
};

// Runs the words that would follow "sonde".
using RunCommand = std::function<Ran(const Words& words)>;

struct Verdict {
  enum class Kind : char { ok = 'o', skip = 's', failed = 'f' };
  Kind kind = Kind::ok;
  std::string reason;
};

inline Verdict skipped(std::string reason) { return {Verdict::Kind::skip, std::move(reason)}; }

class Trial {
 public:
  struct Setting {
    kernel::Kernel& kernel;
    RunCommand run;
    std::string program;     // sonde itself.
    std::string folder;      // Removed afterwards.
    std::string probe_mark;  // Any probe with this in its name is removed afterwards.
  };

  Trial(Setting setting, Output& log) : setting(std::move(setting)), log_(log) {}

  std::string path(std::string_view name) const { return setting.folder + "/" + std::string(name); }

  Ran attempt(const Words& words);
  // Each fails unless the command succeeds, and gives its standard output.
  Result<std::string> run(const Words& words);
  Result<std::string> run_on(Words words, const Words& workload);  // `workload` is what follows `test -w`.
  Result<std::string> record(Words options, const Words& workload);
  Result<std::string> read(Words words);  // Of the last recording.

  int stop_signal() const { return stop_signal_; }

  const Setting setting;

 private:
  Output& log_;
  int stop_signal_ = 0;
};

struct Check {
  std::string_view name;
  std::vector<Topic> needs;              // It is skipped unless each of these works.
  Result<Verdict> (*run)(Trial& trial);  // An error is a failure.
};

// In the order of their numbers: those of sampling_checks.cpp, then those of tracing_checks.cpp.
std::vector<Check> sampling_checks();
std::vector<Check> tracing_checks();

// For judging a command's output.
size_t count_lines_with(std::string_view text, std::string_view part);
Result<Verdict> expect_lines_with(std::string_view text, std::string_view part, size_t least, size_t most = SIZE_MAX);
// What `stat` counts for one event on a workload.
Result<double> count_event(Trial& trial, const std::string& event, const Words& workload);

}  // namespace sonde::features
