// What is measured: a command, running processes or threads, a user's processes, or CPUs.
#pragma once
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/notes.h"
#include "cli/options.h"
#include "events/settings.h"
#include "kernel/kernel.h"

namespace sonde::capture {

struct TargetOptions {
  std::vector<int> pids;
  std::vector<std::string> process_names;  // Those of -p that are not ids.
  bool with_children = false;
  std::vector<int> tids;
  std::optional<std::string> user;
  std::optional<std::vector<int>> cpus;
  bool all_cpus = false;
  std::vector<std::string> cgroups;  // An empty name gives its event no cgroup.
  std::optional<bool> no_inherit;

  bool names_tasks() const { return !pids.empty() || !process_names.empty() || !tids.empty() || user; }
  // For a command that filters a recording by these options, and so has only ids to go by.
  Result<> check_suits_recording() const;
  // -G gives its names to the events in turn, which cannot serve events that belong together, as a call's entry and
  // exit do. This has every event opened in all of the cgroups.
  void join_cgroups();
  // As -p and -t do. The error is one for an option's handler.
  Result<> add_processes(std::string_view list);
  Result<> add_threads(std::string_view list);
  // -t means those threads alone, unless the user asks for their children too.
  void keep_to_named_threads() {
    if (!tids.empty() && !no_inherit) no_inherit = true;
  }
};

// -a, -C, -p, -t, -u, -G, -i and --with-children.
cli::OptionTable target_options(TargetOptions& options);

struct Task {
  int pid = 0;
  int tid = 0;
  auto operator<=>(const Task&) const = default;
};

struct Target {
  enum class Kind { workload, tasks, cpus };
  Kind kind = Kind::workload;
  std::vector<Task> tasks;        // Sorted. For Kind::tasks.
  std::vector<int> pids;          // Those that -p names, by id or by name.
  std::set<int> whole_processes;  // Those of which every thread is meant.
  std::vector<int> cpus;          // Those of -C, or else all that are online.
  bool cpus_chosen = false;
  std::vector<std::string> cgroups;
  bool inherit = true;

  // A ring that children inherit needs an event on each CPU; a counter does not.
  enum class Spread { per_cpu, per_thread };
  events::Targets event_targets(Spread spread, int workload_pid) const;

  // A thread that starts while events are being opened may or may not inherit them, and nothing tells which. So `open`
  // is called again, with that thread among the tasks, until none has started. It must close what it opened before.
  Result<> open_on_all_threads(kernel::Kernel& kernel, const std::function<Result<>()>& open);

  // For Kind::tasks: whether any of them still runs.
  bool has_live_task(kernel::Kernel& kernel) const;

  // Those that run now, and for Kind::workload its own.
  std::set<int> processes(kernel::Kernel& kernel, int workload_pid) const;
  // False if another thread or CPU can change a process unseen.
  bool covers_whole_processes(kernel::Kernel& kernel) const;
  // For Kind::cpus: follows each thread that runs now instead.
  void follow_every_thread(kernel::Kernel& kernel);
};

// With neither a target nor a command, the whole machine is measured.
Result<Target> resolve_target(kernel::Kernel& kernel, const TargetOptions& options, bool has_command, Notes& notes);

}  // namespace sonde::capture
