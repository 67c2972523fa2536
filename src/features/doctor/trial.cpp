#include "features/doctor/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/file.h"
#include "base/lines.h"

namespace sonde::features {
namespace {

void log_first_lines(Output& log, std::string_view text) {
  constexpr size_t max_lines = 12;
  size_t count = 0;
  for (LineReader lines(text); const auto line = lines.next();) {
    if (line->starts_with('#')) continue;
    ++count;
    std::string shown(*line);
    std::ranges::replace(shown, '\t', ' ');
    if (count <= max_lines) log.print("        {}\n", printable(shown));
  }
  if (count > max_lines) log.print("        ... and {}\n", counted(count - max_lines, "more line"));
}

}  // namespace

Ran Trial::attempt(const Words& words) {
  if (stop_signal_) return {128 + stop_signal_, stop_signal_};
  log_.print("      $ sonde {}\n", printable(fmt::to_string(fmt::join(words, " "))));
  std::ignore = log_.flush();  // The command may crash.
  Words line = {"--buildid-dir", path("cache")};
  line.insert(line.end(), words.begin(), words.end());
  Ran ran = setting.run(line);
  stop_signal_ = ran.signal;
  log_first_lines(log_, ran.err);
  log_first_lines(log_, ran.out);
  std::ignore = log_.flush();
  return ran;
}

Result<std::string> Trial::run(const Words& words) {
  Ran ran = attempt(words);
  if (ran.status == 0) return std::move(ran.out);
  return fail(fmt::format("{} ended with status {}", words.front(), ran.status), std::string(trim(ran.err)));
}

Result<std::string> Trial::run_on(Words words, const Words& workload) {
  words.insert(words.end(), {"--", setting.program, "test", "-w"});
  words.insert(words.end(), workload.begin(), workload.end());
  return run(words);
}

// -N spares copying sonde into the cache.
Result<std::string> Trial::record(Words options, const Words& workload) {
  options.insert(options.begin(), {"record", "-N", "-o", path("perf.data")});
  return run_on(std::move(options), workload);
}

Result<std::string> Trial::read(Words words) {
  words.insert(words.end(), {"-i", path("perf.data")});
  return run(words);
}

size_t count_lines_with(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (LineReader lines(text); const auto line = lines.next();) count += line->find(part) != std::string_view::npos;
  return count;
}

Result<Verdict> expect_lines_with(std::string_view text, std::string_view part, size_t least, size_t most) {
  const size_t count = count_lines_with(text, part);
  if (count >= least && count <= most) return Verdict{};
  return fail(fmt::format("the output has {} with '{}', and should have {}{}", counted(count, "line"), part,
                          least == most ? "" : "at least ", least));
}

Result<double> count_event(Trial& trial, const std::string& event, const Words& workload) {
  const std::string path = trial.path("counts");
  SONDE_TRY(trial.run_on({"stat", "-x", ",", "-o", path, "-e", event}, workload));
  const std::string text = SONDE_TRY(read_file(path));
  std::optional<double> sum;  // A hybrid CPU has a row for each kind of core.
  for (LineReader lines(text); auto line = lines.next();) {
    if (const auto count = parse_real(take_until(*line, ','))) sum = sum.value_or(0) + *count;
  }
  if (!sum) return fail("stat gives no count of " + event, std::string(trim(text)));
  return *sum;
}

}  // namespace sonde::features
