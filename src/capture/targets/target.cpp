#include "capture/targets/target.h"

#include <pwd.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/targets/processes.h"
#include "kernel/machine.h"

namespace sonde::capture {
namespace {

// `names` is null where only ids will do.
Result<> add_tasks(std::string_view text, std::vector<int>& ids, std::vector<std::string>* names) {
  // pidof separates with spaces, and pgrep with lines. A name may have spaces of its own.
  const bool has_names = text.find_first_not_of("0123456789, \t\r\n") != std::string_view::npos;
  std::string list(text);
  std::ranges::replace_if(list, [&](char c) { return is_space(c) && !(has_names && c == ' '); }, ',');
  if (split_list(list).empty()) return cli::bad_value("the list of ids is empty");
  for (const std::string_view item : split_list(list)) {
    const auto id = parse_signed(item);
    if (!id && names) {
      names->emplace_back(item);
    } else if (!id || *id <= 0 || *id > INT32_MAX) {
      return cli::bad_value(fmt::format("'{}' is not a process or thread id", item), "ps -eL lists the ids");
    } else {
      ids.push_back(static_cast<int>(*id));
    }
  }
  return {};
}

Result<std::vector<int>> find_named_processes(kernel::Kernel& kernel, const TargetOptions& options) {
  std::vector<int> pids;
  for (const int pid : options.pids) {
    const auto status = read_task_status(kernel, pid);
    if (!status) return fail(fmt::format("there is no process {}", pid), {}, "ps -e lists those that are running");
    pids.push_back(status->pid);
  }
  for (const std::string& name : options.process_names) {
    const std::vector<int> named = find_processes_named(kernel, name);
    if (named.empty())
      return fail(fmt::format("there is no process named '{}'", printable(name)), {},
                  "ps -e lists those that are running");
    pids.insert(pids.end(), named.begin(), named.end());
  }
  return pids;
}

Result<uint32_t> find_user(const std::string& name) {
  if (const passwd* entry = ::getpwnam(name.c_str())) return entry->pw_uid;
  if (const auto number = parse_unsigned(name); number && *number < UINT32_MAX) return *number;
  return fail(fmt::format("there is no user '{}'", name), {}, "give a login name or a numeric user id");
}

void add_threads_of(kernel::Kernel& kernel, int pid, std::vector<Task>& tasks) {
  for (const int tid : list_threads(kernel, pid)) tasks.push_back({pid, tid});
}

Result<std::vector<Task>> find_tasks(kernel::Kernel& kernel, const TargetOptions& options, std::span<const int> pids) {
  std::vector<Task> tasks;
  for (const int pid : pids) add_threads_of(kernel, pid, tasks);
  if (options.with_children) {
    for (const int pid : list_descendants(kernel, pids)) add_threads_of(kernel, pid, tasks);
  }
  for (const int tid : options.tids) {
    const auto status = read_task_status(kernel, tid);
    if (!status) return fail(fmt::format("there is no thread {}", tid), {}, "ps -eL lists those that are running");
    tasks.push_back({status->pid, tid});
  }
  if (options.user) {
    const uint32_t uid = SONDE_TRY(find_user(*options.user));
    for (const int pid : list_processes(kernel)) {
      // The files of a process that changed its user are closed to that user, and so are its events.
      const bool is_open = kernel.credentials().may_monitor || kernel.read_link(fmt::format("/proc/{}/exe", pid));
      const auto status = read_task_status(kernel, pid);
      if (is_open && status && status->uid == uid && pid != ::getpid()) add_threads_of(kernel, pid, tasks);
    }
    if (tasks.empty()) return fail(fmt::format("user '{}' has no process that may be measured", *options.user));
  }
  std::ranges::sort(tasks);
  tasks.erase(std::unique(tasks.begin(), tasks.end()), tasks.end());
  return tasks;
}

Result<std::vector<int>> choose_cpus(kernel::Kernel& kernel, const std::optional<std::vector<int>>& wanted) {
  std::vector<int> online = kernel::online_cpus(kernel);
  if (!wanted) return online;
  for (const int cpu : *wanted) {
    if (!std::ranges::binary_search(online, cpu)) {
      return fail(fmt::format("cannot measure CPU {}", cpu), "it is offline or does not exist",
                  fmt::format("choose among {}", format_cpu_list(online)));
    }
  }
  return *wanted;
}

}  // namespace

cli::OptionTable target_options(TargetOptions& options) {
  const auto set_cpus = [&options](std::string_view text) -> Result<> {
    options.cpus = parse_cpu_list(text);
    if (!options.cpus || options.cpus->empty()) return cli::bad_value("it is not a list of CPUs", "write it as 0-3,8");
    return {};
  };
  const auto add_cgroups = [&options](std::string_view text) -> Result<> {
    if (text.ends_with(',')) options.cgroups.emplace_back();
    auto place = options.cgroups.end() - text.ends_with(',');
    while (!text.empty()) place = std::next(options.cgroups.emplace(place, trim(take_until(text, ','))));
    return {};
  };
  return {
      {'a', "all-cpus", &options.all_cpus, "Measure everything that runs on any CPU"},
      {'C', "cpu=LIST", cli::with_value(set_cpus), "Measure everything that runs on these CPUs, as in 0-3,8"},
      {'p', "pid=LIST", cli::with_value(std::bind_front(&TargetOptions::add_processes, &options)),
       "Measure these running processes, by id or by name"},
      {0, "with-children", &options.with_children, "With -p: also their children that already run, and theirs"},
      {'t', "tid=LIST", cli::with_value(std::bind_front(&TargetOptions::add_threads, &options)),
       "Measure these running threads"},
      {'u', "uid=USER", &options.user, "Measure this user's running processes"},
      {'G', "cgroup=LIST", cli::with_value(add_cgroups), "Measure only in a cgroup: one for all events, or one each"},
      {'i', "no-inherit", &options.no_inherit, "Leave out the children and new threads of what is measured"},
  };
}

void TargetOptions::join_cgroups() {
  if (cgroups.size() < 2) return;
  std::set<std::string> paths;
  for (const std::string& name : cgroups) {
    if (!name.empty()) paths.insert(std::filesystem::path("/" + name + "/").lexically_normal());
  }
  // A cgroup's events include those of the cgroups below it, which would then show twice.
  std::vector<std::string> outermost;
  for (const std::string& path : paths) {
    if (outermost.empty() || !path.starts_with(outermost.back())) outermost.push_back(path);
  }
  for (std::string& path : outermost) path = path.size() > 1 ? path.substr(1, path.size() - 2) : path;
  cgroups = {fmt::to_string(fmt::join(outermost, ","))};
}

Result<> TargetOptions::add_processes(std::string_view list) { return add_tasks(list, pids, &process_names); }
Result<> TargetOptions::add_threads(std::string_view list) { return add_tasks(list, tids, nullptr); }

Result<> TargetOptions::check_suits_recording() const {
  if (process_names.empty() && !with_children) return {};
  return fail_usage(fmt::format("cannot use {} on a recording", with_children ? "--with-children" : "a name for -p"),
                    "it is looked up among the processes that run now", "give ids; 'sonde report --tasks' lists them");
}

Result<Target> resolve_target(kernel::Kernel& kernel, const TargetOptions& options, bool has_command, Notes& notes) {
  Target target{.cgroups = options.cgroups, .inherit = !options.no_inherit.value_or(false)};
  const bool names_tasks = options.names_tasks();
  if (options.with_children && options.pids.empty() && options.process_names.empty())
    return fail_usage("--with-children needs -p", "a command's children are measured anyway");
  if (names_tasks) {
    if (!options.cgroups.empty()) {
      return fail_usage("-G cannot be combined with -p, -t or -u", "cgroups are measured by CPU", "use -a -G NAME");
    }
    if (options.all_cpus || options.cpus) notes.note("-p, -t and -u take the place of -a and -C");
    target.kind = Target::Kind::tasks;
    target.pids = SONDE_TRY(find_named_processes(kernel, options));
    target.tasks = SONDE_TRY(find_tasks(kernel, options, target.pids));
    for (const Task& task : target.tasks) {
      if (std::ranges::count(options.tids, task.tid) == 0) target.whole_processes.insert(task.pid);
    }
  } else if (options.all_cpus || options.cpus || !options.cgroups.empty() || !has_command) {
    target.kind = Target::Kind::cpus;
    target.cpus_chosen = options.cpus.has_value();
  }
  target.cpus = SONDE_TRY(choose_cpus(kernel, names_tasks ? std::nullopt : options.cpus));
  return target;
}

events::Targets Target::event_targets(Spread spread, int workload_pid) const {
  events::Targets targets{
      .cgroups = cgroups, .inherit = inherit && kind != Kind::cpus, .starts_at_exec = kind == Kind::workload};
  if (kind == Kind::cpus || spread == Spread::per_cpu) targets.cpus = cpus;
  if (kind == Kind::workload) targets.threads.push_back(workload_pid);
  for (const Task& task : tasks) targets.threads.push_back(task.tid);
  return targets;
}

Result<> Target::open_on_all_threads(kernel::Kernel& kernel, const std::function<Result<>()>& open) {
  // A program that is never without a new thread has short ones, and missing one of those costs little.
  constexpr int max_tries = 4;
  for (int tries = 1;; ++tries) {
    SONDE_TRY(open());
    std::vector<Task> now;
    for (const int pid : whole_processes) add_threads_of(kernel, pid, now);
    if (!inherit || tries == max_tries || std::ranges::includes(tasks, now)) return {};
    std::vector<Task> all;
    std::ranges::set_union(tasks, now, std::back_inserter(all));
    tasks = std::move(all);
  }
}

bool Target::has_live_task(kernel::Kernel& kernel) const {
  return std::ranges::any_of(tasks, [&kernel](const Task& task) {
    const auto status = read_task_status(kernel, task.tid);
    return status && !status->has_ended;
  });
}

std::set<int> Target::processes(kernel::Kernel& kernel, int workload_pid) const {
  std::set<int> pids;
  for (const Task& task : tasks) pids.insert(task.pid);
  if (kind == Kind::workload) pids.insert(workload_pid);
  if (kind == Kind::cpus) {
    for (const int pid : list_processes(kernel)) pids.insert(pid);
  }
  return pids;
}

bool Target::covers_whole_processes(kernel::Kernel& kernel) const {
  if (kind == Kind::cpus) return cpus == kernel::online_cpus(kernel);
  if (inherit || kind == Kind::workload) return true;
  size_t threads = 0;
  for (const int pid : processes(kernel, 0)) threads += list_threads(kernel, pid).size();
  return threads <= tasks.size();
}

void Target::follow_every_thread(kernel::Kernel& kernel) {
  kind = Kind::tasks;
  inherit = false;
  for (const int pid : list_processes(kernel)) add_threads_of(kernel, pid, tasks);
}

}  // namespace sonde::capture
