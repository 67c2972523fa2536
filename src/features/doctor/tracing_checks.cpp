// Checks of tracepoints, probes and `trace`, whose answers are exact.
#include <algorithm>

#include <fmt/format.h>

#include "base/file.h"
#include "base/lines.h"
#include "features/doctor/trial.h"
#include "kernel/machine.h"

namespace sonde::features {
namespace {

std::optional<Verdict> without_syscall_tracepoints(Trial& trial) {
  kernel::Kernel& kernel = trial.setting.kernel;
  if (kernel.open_folder(kernel::find_tracefs(kernel).value_or("") + "/events/syscalls")) return std::nullopt;
  return skipped("this kernel was built without CONFIG_FTRACE_SYSCALLS");
}

Result<Verdict> expect_exact_calls(Trial& trial, const std::string& event) {
  const double count = SONDE_TRY(count_event(trial, event, {"syscalls", "1234"}));
  if (count == 1234) return Verdict{};
  return fail(fmt::format("{} counts {} of 1234 calls", event, count));
}

Result<Verdict> check_kallsyms(Trial& trial) {
  const std::string listed = trial.setting.kernel.read_file("/proc/kallsyms").value_or("");
  const size_t name = listed.find(" T schedule\n");
  if (name == std::string::npos) return fail("/proc/kallsyms lacks the function schedule");
  const size_t line = listed.rfind('\n', name) + 1;
  return expect_lines_with(SONDE_TRY(trial.run({"kallsyms", "schedule"})),
                           fmt::format(" 0x{}-", listed.substr(line, name - line)), 1);
}

Result<Verdict> check_tracepoint_count(Trial& trial) {
  if (auto skip = without_syscall_tracepoints(trial)) return *skip;
  return expect_exact_calls(trial, "syscalls:sys_enter_getppid");
}

Result<Verdict> check_tracepoint_fields(Trial& trial) {
  SONDE_TRY(trial.record({"-e", "sched:sched_process_exec"}, {"noploop", "0"}));
  return expect_lines_with(SONDE_TRY(trial.read({"script"})), "filename=" + trial.setting.program, 1, 1);
}

Result<Verdict> expect_path_in_trace(Trial& trial) {
  if (auto skip = without_syscall_tracepoints(trial)) return *skip;
  const std::string opened = trial.path("missing"), calls = trial.path("calls");
  SONDE_TRY(trial.run_on({"trace", "-e", "openat", "-o", calls}, {"open", opened}));
  const std::string text = SONDE_TRY(read_file(calls));
  for (LineReader lines(text); const auto line = lines.next();) {
    if (line->find(opened) != std::string_view::npos) return expect_lines_with(*line, "ENOENT", 1);
  }
  return fail("trace does not show the openat of " + opened);
}

// Probes of a program are counted only in the workload, though every running copy of it stops at them.
Result<Verdict> check_user_probe(Trial& trial) {
  const std::string event = fmt::format("probe_sonde:{}", trial.setting.probe_mark);
  SONDE_TRY(trial.run({"probe", "-x", trial.setting.program, "-a", event + "=sonde_load_call"}));
  SONDE_TRY(expect_exact_calls(trial, event));
  SONDE_TRY(trial.run({"probe", "-d", event}));
  return expect_lines_with(SONDE_TRY(trial.run({"probe", "-l"})), event, 0, 0);
}

// Where the name has just been copied, if debug info and source show that line.
std::optional<std::string> line_after_getname_copies(Trial& trial) {
  const Ran listing = trial.attempt({"probe", "-L", "getname_flags"});
  for (LineReader lines(listing.out); auto line = lines.next();) {
    const std::string_view number = take_word(*line);
    const bool is_it = trim(*line).starts_with("result->uptr = ") || trim(*line).starts_with("initname(");
    if (is_it && parse_unsigned(number)) return std::string(number);
  }
  return std::nullopt;
}

// Returns a pattern for the event. Its name is not plain vfs_getname, which may be a probe of the user's.
Result<std::string> add_getname_probe(Trial& trial) {
  const std::string name = "vfs_getname_" + trial.setting.probe_mark;
  std::string place;
  if (const auto line = line_after_getname_copies(trial)) {
    place = fmt::format("getname_flags:{} pathname=result->name:string", *line);
  } else {
    // getname_flags is often inlined into open, so the name is taken where open looks it up. It is the first member
    // of that argument, which needs no debug info.
    const bool has_old_name = trial.run({"kallsyms", "do_filp_open"}).has_value();
    place = fmt::format("{} pathname=+0(+0($arg2)):string", has_old_name ? "do_filp_open" : "do_file_open");
  }
  SONDE_TRY(trial.run({"probe", "-a", fmt::format("{}={}", name, place)}));
  return fmt::format("probe:{}*", name);
}

Result<Verdict> check_getname_is_added(Trial& trial) {
  const std::string events = SONDE_TRY(add_getname_probe(trial));
  SONDE_TRY(expect_lines_with(SONDE_TRY(trial.run({"probe", "-l"})), trial.setting.probe_mark, 1));
  SONDE_TRY(trial.run({"probe", "-d", events}));
  return expect_lines_with(SONDE_TRY(trial.run({"probe", "-l"})), trial.setting.probe_mark, 0, 0);
}

Result<Verdict> check_getname_in_script(Trial& trial) {
  const std::string opened = trial.path("missing");
  SONDE_TRY(trial.record({"-e", SONDE_TRY(add_getname_probe(trial))}, {"open", opened}));
  return expect_lines_with(SONDE_TRY(trial.read({"script"})), fmt::format("pathname=\"{}\"", opened), 1);
}

Result<Verdict> check_getname_in_trace(Trial& trial) {
  SONDE_TRY(add_getname_probe(trial));
  return expect_path_in_trace(trial);
}

}  // namespace

std::vector<Check> tracing_checks() {
  using enum Topic;
  return {
      {"Look up a symbol with kallsyms", {kernel_addresses}, check_kallsyms},
      {"Count a tracepoint exactly", {tracefs, kernel_code}, check_tracepoint_count},
      {"Record a tracepoint and print its fields", {tracepoint_fields}, check_tracepoint_fields},
      {"Trace system calls with their paths", {tracepoint_fields, bpf_programs}, expect_path_in_trace},
      {"Add, count and remove a uprobe", {uprobes, kernel_code}, check_user_probe},
      {"Add and remove the vfs_getname probe", {kprobes}, check_getname_is_added},
      {"Record vfs_getname and see a file name in script", {kprobes, tracepoint_fields}, check_getname_in_script},
      {"See the file name from vfs_getname in trace", {kprobes, tracepoint_fields}, check_getname_in_trace},
  };
}

}  // namespace sonde::features
