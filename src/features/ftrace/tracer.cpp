#include "features/ftrace/tracer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/lines.h"
#include "capture/targets/workload.h"
#include "kernel/machine.h"

namespace sonde::features {
namespace {

class TracerFolder {
 public:
  TracerFolder() = default;
  TracerFolder(const TracerFolder&) = delete;
  TracerFolder& operator=(const TracerFolder&) = delete;
  ~TracerFolder() {
    for (const auto& [file, lines] : earlier_ | std::views::reverse) write(file, lines);
    if (is_instance_) ::rmdir(folder_.c_str());
  }

  // An instance disturbs nobody, but only the top folder has the graph tracer's filters and depth.
  Result<> open(const std::string& tracefs, bool is_graph) {
    const std::string what = "cannot trace the kernel's functions";
    const std::string tracer = is_graph ? "function_graph" : "function";
    const std::string tracers = read_file(tracefs + "/available_tracers").value_or("");
    if (!std::ranges::count(split_list(tracers, ' '), tracer)) {
      return fail(what, fmt::format("this kernel has no {} tracer", tracer),
                  is_graph
                      ? "it needs CONFIG_FUNCTION_GRAPH_TRACER; try 'sonde ftrace -t function', or 'sonde funclatency'"
                      : "it needs CONFIG_FUNCTION_TRACER");
    }
    if (!is_graph) {
      folder_ = fmt::format("{}/instances/sonde-{}", tracefs, ::getpid());
      is_instance_ = ::mkdir(folder_.c_str(), 0700) == 0;
      return is_instance_ ? Result<>() : fail_errno(what, errno, "run as root");
    }
    folder_ = tracefs;
    lock_.reset(::open(path("current_tracer").c_str(), O_RDWR | O_CLOEXEC));
    if (!lock_) return fail_errno(what, errno, "run as root");
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
      return fail(what, "another sonde is doing so", "wait for it to end");
    if (read("current_tracer") != std::vector<std::string>{"nop"} || !read("set_event").empty()) {
      return fail(
          what, "the kernel's tracer is in use",
          fmt::format("if nothing needs it: echo nop >{}; echo >{}", path("current_tracer"), path("set_event")));
    }
    return {};
  }

  std::string path(std::string_view file) const { return fmt::format("{}/{}", folder_, file); }

  Result<> set(const std::string& file, const std::vector<std::string>& lines) {
    earlier_.emplace_back(file, read(file));
    const int error = write(file, lines);
    if (error == 0) return {};
    const std::string what = printable(fmt::format("cannot set {} to {}", file, fmt::join(lines, " ")));
    const bool names_functions = file.starts_with("set_") && !file.ends_with("pid");
    if (error == ENOENT) return fail(what, "this kernel lacks that setting");
    if (error == EINVAL && names_functions)
      return fail(what, "a name matches no function that can be traced", "'sonde ftrace -F' lists them");
    return fail_errno(what, error);
  }

  // Returns an errno. The kernel takes one entry of a list in each write.
  int write(const std::string& file, const std::vector<std::string>& lines) const {
    const UniqueFd fd(::open(path(file).c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!fd) return errno;
    for (const std::string& line : lines) {
      if (const auto written = write_fully(fd.get(), as_bytes(line + "\n")); !written) return written.error();
    }
    return 0;
  }

 private:
  // In a form that can be written back. A buffer that has never been used reads as "7 (expanded: 1408)".
  std::vector<std::string> read(const std::string& file) const {
    const std::string text = read_file(path(file)).value_or("");
    std::vector<std::string> entries;
    for (LineReader lines(text); auto line = lines.next();) {
      if (line->starts_with('#') || line == "no pid") continue;
      if (line->ends_with(')')) *line = line->substr(line->rfind(' ') + 1);
      entries.emplace_back(line->substr(0, line->find_first_of(" )")));
    }
    return entries;
  }

  std::string folder_;
  bool is_instance_ = false;
  UniqueFd lock_;
  std::vector<std::pair<std::string, std::vector<std::string>>> earlier_;
};

class TracerPipe {
 public:
  TracerPipe(const std::string& path, const std::function<bool(std::string_view)>& take)
      : fd_(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)), take_(take) {}

  int fd() const { return fd_.get(); }
  bool is_wanted() const { return is_wanted_; }

  // True if there may be more. Reading is itself traced, so it must not go on until there is none.
  bool read_some() {
    std::array<char, 8192> piece;
    for (int turn = 0; turn < 64 && is_wanted_; ++turn) {
      const ssize_t size = ::read(fd_.get(), piece.data(), piece.size());
      if (size <= 0) return false;
      rest_.append(piece.data(), size);
      const size_t whole = rest_.rfind('\n') + 1;
      is_wanted_ = take_(std::string_view(rest_).substr(0, whole));
      rest_.erase(0, whole);
    }
    return is_wanted_;
  }

 private:
  UniqueFd fd_;
  const std::function<bool(std::string_view)>& take_;
  std::string rest_;
  bool is_wanted_ = true;
};

Result<> aim_tracer(TracerPlan& plan, const capture::Target& target, const capture::Workload* workload) {
  using Kind = capture::Target::Kind;
  if (target.cpus_chosen) plan.settings["tracing_cpumask"] = {tracer_cpu_mask(target.cpus)};
  std::vector<std::string>& tids = plan.settings["set_ftrace_pid"];
  if (target.kind == Kind::cpus) return {};
  constexpr ino_t first_pid_namespace = 0xeffffffc;
  if (struct stat status{}; ::stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != first_pid_namespace) {
    return fail("cannot trace chosen tasks from inside a container", "the tracer knows only the host's process ids",
                "run sonde on the host, or add -a");
  }
  if (target.kind == Kind::workload) tids.push_back(std::to_string(workload->pid()));
  for (const capture::Task& task : target.tasks) tids.push_back(std::to_string(task.tid));
  return {};
}

}  // namespace

std::string tracer_cpu_mask(std::span<const int> cpus) {
  std::vector<uint32_t> words(std::ranges::max(cpus) / 32 + 1);
  for (const int cpu : cpus) words[words.size() - 1 - cpu / 32] |= 1U << cpu % 32;
  std::string mask = fmt::format("{:x}", words.front());
  for (const uint32_t word : std::span(words).subspan(1)) mask += fmt::format(",{:08x}", word);
  return mask;
}

Result<Exit> run_tracer(TracerPlan plan, std::span<const std::string> command, Context& context,
                        const std::function<bool(std::string_view)>& take) {
  using capture::Supervisor;
  using namespace std::chrono_literals;
  const std::unique_ptr<Supervisor> supervisor = SONDE_TRY(Supervisor::start());
  const capture::Target target =
      SONDE_TRY(resolve_target(context.kernel, plan.target, !command.empty(), context.notes));
  const std::unique_ptr<capture::Workload> workload =
      command.empty() ? nullptr : SONDE_TRY(capture::Workload::start_held(command, *supervisor));
  SONDE_TRY(aim_tracer(plan, target, workload.get()));

  TracerFolder folder;
  SONDE_TRY(folder.open(SONDE_TRY(kernel::find_tracefs(context.kernel)), plan.is_graph));
  SONDE_TRY(folder.set("tracing_on", {"0"}));
  for (const auto& [file, lines] : plan.settings) SONDE_TRY(folder.set(file, lines));
  SONDE_TRY(folder.set("current_tracer", {plan.is_graph ? "function_graph" : "function"}));
  folder.write("trace", {});
  if (plan.has_heading) take(read_file(folder.path("trace")).value_or(""));
  TracerPipe pipe(folder.path("trace_pipe"), take);  // Closed first: while it is open, the tracer cannot be changed.
  if (pipe.fd() < 0) return fail_errno("cannot read " + folder.path("trace_pipe"), errno);

  std::optional<Supervisor::Clock::time_point> start = Supervisor::Clock::now() + plan.delay_ms * 1ms;
  const auto start_if_due = [&] {
    if (start && Supervisor::Clock::now() >= *start && folder.write("tracing_on", {"1"}) == 0) start.reset();
  };
  start_if_due();
  if (workload) SONDE_TRY(workload->release());
  for (bool has_more = false; pipe.is_wanted(); has_more = pipe.read_some()) {
    // poll on the pipe waits for a half-full buffer on some kernels, and for each line on others.
    const auto next = Supervisor::Clock::now() + (has_more ? 0ms : 20ms);
    if (supervisor->wait(workload.get(), std::min(next, start.value_or(next))) != Supervisor::Wake::deadline) break;
    if (!workload && target.kind == capture::Target::Kind::tasks && !target.has_live_task(context.kernel)) break;
    start_if_due();
  }
  folder.write("tracing_on", {"0"});
  while (pipe.read_some()) continue;
  if (workload) workload->terminate();
  if (supervisor->stop_signal()) return Exit::by_signal(supervisor->stop_signal());
  return Exit{workload && pipe.is_wanted() ? workload->exit_status() : 0};
}

}  // namespace sonde::features
