// Checks that count, sample, unwind and annotate a workload whose profile is known.
#include <set>

#include <fmt/format.h>

#include "base/lines.h"
#include "features/doctor/trial.h"
#include "features/doctor/workloads.h"
#include "image/dwarf/debug_sections.h"

namespace sonde::features {
namespace {

// Three quarters of this much CPU time go to sonde_load_hot, and the rest to sonde_load_warm.
Words split_workload() { return {"split", "0.3"}; }
Words timer_options(Words more = {}) {
  more.insert(more.begin(), {"-e", "cpu-clock:u", "-F", "999"});
  return more;
}

// The sum of the percentages on the lines that hold `part`.
double reported_percent(std::string_view report, std::string_view part) {
  double sum = 0;
  for (LineReader lines(report); auto line = lines.next();) {
    if (line->find(part) == std::string_view::npos) continue;
    const std::string_view first = take_word(*line);
    sum += parse_real(first.substr(0, first.find('%'))).value_or(0);
  }
  return sum;
}

// Start-up has samples too, and many on a slow machine, so only the two functions are compared.
Result<Verdict> expect_known_split(Trial& trial) {
  const std::string report = SONDE_TRY(trial.read({"report", "--stdio", "--sort", "sym"}));
  const double hot = reported_percent(report, "sonde_load_hot"), warm = reported_percent(report, "sonde_load_warm");
  if (warm > 0 && hot > 1.5 * warm && hot < 6 * warm) return Verdict{};
  return fail(fmt::format("two functions have {:.1f}% and {:.1f}%, and should be about three to one", hot, warm));
}

Result<Verdict> check_time_is_counted(Trial& trial) {
  const double milliseconds = SONDE_TRY(count_event(trial, "task-clock:u", split_workload()));
  if (milliseconds >= 250) return Verdict{};
  return fail(fmt::format("task-clock is {} ms for a workload that used 300", milliseconds));
}

Result<Verdict> check_instructions_are_counted(Trial& trial) {
  const double few = SONDE_TRY(count_event(trial, "instructions:u", {"brstack", "0"}));
  const double many = SONDE_TRY(count_event(trial, "instructions:u", {"brstack", "1000000"}));
  if (many - few >= 5e6) return Verdict{};
  return fail(fmt::format("a million rounds of several calls count as {:.0f} instructions", many - few));
}

Result<Verdict> check_timer_samples(Trial& trial) {
  SONDE_TRY(trial.record(timer_options(), split_workload()));
  return expect_known_split(trial);
}

Result<Verdict> check_compression(Trial& trial) {
  SONDE_TRY(trial.record(timer_options({"-z"}), split_workload()));
  return expect_known_split(trial);
}

Result<Verdict> check_cycle_samples(Trial& trial) {
  SONDE_TRY(trial.record({"-e", "cycles:u", "-F", "999"}, split_workload()));
  return expect_known_split(trial);
}

Result<Verdict> check_branch_records(Trial& trial) {
  SONDE_TRY(trial.record({"-e", "cycles:u", "-F", "999", "-j", "any,u"}, split_workload()));
  return expect_lines_with(SONDE_TRY(trial.read({"script", "-F", "brstacksym"})), "/sonde_load_hot+", 10);
}

// The ids that have enough samples to have been in the workload's loop.
Result<size_t> count_busy(Trial& trial, const std::string& field, const Words& workload) {
  SONDE_TRY(trial.record(timer_options(), workload));
  const std::string text = SONDE_TRY(trial.read({"script", "-F", field}));
  std::multiset<std::string_view> ids;
  size_t busy = 0;
  for (LineReader lines(text); const auto line = lines.next();) busy += ids.count(*ids.insert(*line)) == 10;
  return busy;
}

Result<Verdict> check_threads_and_children(Trial& trial) {
  if (const size_t busy = SONDE_TRY(count_busy(trial, "tid", {"thloop", "0.1", "3"})); busy != 3) {
    return fail(fmt::format("{} of 3 threads have samples", busy));
  }
  if (SONDE_TRY(count_busy(trial, "pid", {"sqrtloop", "0.1"})) == 0) return fail("the child process has no samples");
  return expect_lines_with(SONDE_TRY(trial.read({"script", "--show-task-events"})), "PERF_RECORD_FORK", 1);
}

// One a line, as " leaf caller ...".
Result<std::string> recorded_stacks(Trial& trial, const Words& options, const Words& workload) {
  SONDE_TRY(trial.record(options, workload));
  const std::string text = SONDE_TRY(trial.read({"script", "-F", "ip,sym", "--no-inline"}));
  std::string stacks;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    stacks += take_word(line).empty() ? '\n' : ' ';
    stacks += trim(line);
  }
  return stacks;
}

Result<Verdict> expect_whole_stacks(Trial& trial, const Words& options) {
  const std::string stacks = SONDE_TRY(recorded_stacks(trial, timer_options(options), split_workload()));
  const size_t hot = count_lines_with(stacks, "sonde_load_hot");
  const size_t whole = count_lines_with(stacks, "sonde_load_hot sonde_load_caller sonde_load_split ");
  if (hot >= 20 && whole * 10 >= hot * 9) return Verdict{};
  return fail(fmt::format("{} of the {} in the hot function have its callers", whole, counted(hot, "stack")));
}

Result<Verdict> check_live_unwinding(Trial& trial) { return expect_whole_stacks(trial, {"-g"}); }
Result<Verdict> check_later_unwinding(Trial& trial) { return expect_whole_stacks(trial, {"--call-graph", "dwarf"}); }

// In functions of a few instructions, registers and a stack that are not of one moment lose their callers.
Result<Verdict> check_default_stacks(Trial& trial) {
  const std::string stacks = SONDE_TRY(recorded_stacks(trial, {"-g"}, {"brstack", "30000000"}));
  size_t in_calls = 0, whole = 0;
  for (LineReader lines(stacks); const auto line = lines.next();) {
    if (line->find("brstack_") == line->npos) continue;
    ++in_calls;
    whole += line->find("brstack_bench ") != line->npos && !line->ends_with("[truncated]");
  }
  if (in_calls >= 20 && whole * 100 >= in_calls * 98) return Verdict{};
  return fail(fmt::format("{} of the {} in short functions are whole", whole, counted(in_calls, "stack")));
}

Result<Verdict> check_source_lines(Trial& trial) {
  if (!image::has_dwarf(*SONDE_TRY(image::ElfFile::open(trial.setting.program)))) {
    return skipped("this copy of sonde has no debug info");
  }
  SONDE_TRY(trial.record(timer_options(), split_workload()));
  return expect_lines_with(SONDE_TRY(trial.read({"report", "--stdio", "-S", "sonde_load_hot", "--sort", "srcline"})),
                           "workloads.cpp:", 1);
}

Result<Verdict> check_annotation(Trial& trial) {
  SONDE_TRY(trial.record(timer_options(), split_workload()));
  const std::string listing = SONDE_TRY(trial.read({"annotate", "--stdio", "--no-source", "-s", "sonde_load_hot"}));
  if (const double sum = reported_percent(listing, ":"); sum < 99 || sum > 101) {
    return fail(fmt::format("the shares of the function's instructions add up to {:.1f}%", sum));
  }
  return expect_lines_with(listing, "ret", 1);
}

Result<Verdict> check_kernel_names(Trial& trial) {
  SONDE_TRY(trial.record({"-e", "cpu-clock", "-F", "999", "-g"}, {"syscalls", "300000"}));
  const std::string stacks = SONDE_TRY(trial.read({"script", "-F", "ip,sym", "--no-inline"}));
  SONDE_TRY(expect_lines_with(stacks, "sonde_load_call", 1));
  // Every system call passes through one of these, on x86-64 and on arm64.
  return expect_lines_with(stacks, count_lines_with(stacks, "el0_svc") > 0 ? "el0_svc" : "do_syscall_64", 1);
}

Result<Verdict> check_bpf_names(Trial& trial) {
  SONDE_TRY(trial.record({"-e", "cpu-clock", "-F", "999"}, {"bpfloop", "0.3"}));
  return expect_lines_with(SONDE_TRY(trial.read({"script", "-F", "ip,sym"})), bpf_workload_name, 10);
}

}  // namespace

std::vector<Check> sampling_checks() {
  using enum Topic;
  return {
      {"Count the CPU time of a program", {own_programs}, check_time_is_counted},
      {"Count instructions with hardware counters", {counters}, check_instructions_are_counted},
      {"Record with the timer and report a known split", {own_programs}, check_timer_samples},
      {"Record cycles with hardware counters", {counters}, check_cycle_samples},
      {"Record branches with hardware counters", {counters, branch_records}, check_branch_records},
      {"Record compressed", {own_programs}, check_compression},
      {"Follow threads and child processes", {own_programs}, check_threads_and_children},
      {"Unwind stacks while recording", {own_programs}, check_live_unwinding},
      {"Unwind short calls with -g on the default event", {own_programs}, check_default_stacks},
      {"Unwind DWARF stack copies afterwards", {own_programs}, check_later_unwinding},
      {"Find source lines", {own_programs}, check_source_lines},
      {"Annotate a hot function", {own_programs}, check_annotation},
      {"Name kernel functions in stacks", {kernel_code, kernel_addresses}, check_kernel_names},
      {"Name a BPF program", {kernel_code, bpf_programs}, check_bpf_names},
  };
}

}  // namespace sonde::features
