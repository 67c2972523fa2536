#include "probe/private_probes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/machine.h"
#include "kernel/private_group.h"
#include "probe/names.h"

namespace sonde::probe {
namespace {

using kernel::private_group_start;

// Of a run whose sweeper was killed with it. The kernel refuses to remove those that are in use.
void remove_abandoned_probes(const kernel::DynamicEvents& all) {
  for (const kernel::DynamicKind kind : {kernel::DynamicKind::kprobe, kernel::DynamicKind::uprobe}) {
    for (const kernel::DynamicEvent& event : all.list(kind).value_or(std::vector<kernel::DynamicEvent>())) {
      if (!event.group.starts_with(private_group_start)) continue;
      std::string_view rest = std::string_view(event.group).substr(private_group_start.size());
      const auto owner = static_cast<pid_t>(parse_unsigned(take_until(rest, '_')).value_or(0));
      if (owner > 0 && ::kill(owner, 0) != 0 && errno == ESRCH) std::ignore = all.remove(event);
    }
  }
}

struct Removal {
  std::string path, line;
};

// The parent has threads, so nothing here allocates.
[[noreturn]] void sweep_when_orphaned(int lifeline, std::span<const Removal> removals) {
  constexpr int max_tries = 3000;
  ::setsid();
  ::prctl(PR_SET_NAME, "probe-sweeper");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  ::dup2(lifeline, STDIN_FILENO);
  ::syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0);
  for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR;) {
  }
  int tries = 0;
  for (const Removal& removal : removals) {
    const int fd = ::open(removal.path.c_str(), O_WRONLY | O_APPEND);
    // The events of a process that was killed take a moment to close.
    while (::write(fd, removal.line.data(), removal.line.size()) < 0 && errno == EBUSY && ++tries < max_tries)
      ::usleep(10'000);
    ::close(fd);
  }
  ::_exit(0);
}

}  // namespace

Result<std::unique_ptr<PrivateProbes>> PrivateProbes::define(kernel::Kernel& kernel,
                                                             std::vector<kernel::DynamicEvent> definitions,
                                                             std::string_view shown_group) {
  const kernel::DynamicEvents all = SONDE_TRY(kernel::DynamicEvents::open(kernel));
  remove_abandoned_probes(all);
  const std::string group = fmt::format("{}{}_{:x}{}{}", private_group_start, ::getpid(), std::random_device()(),
                                        shown_group.empty() ? "" : kernel::shown_group_mark, shown_group)
                                .substr(0, longest_event_name);
  auto probes = std::make_unique<PrivateProbes>();
  std::vector<Removal> removals;
  for (kernel::DynamicEvent& definition : definitions) {
    definition.group = group;
    if (!probes->events_.empty() && probes->events_.back().name == definition.full_name()) continue;
    probes->events_.push_back({definition.full_name()});
    removals.push_back({all.path_of(definition.kind), fmt::format("-:{}/{}\n", group, definition.name)});
  }
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return fail_errno("cannot add probes", errno);
  const UniqueFd theirs(ends[0]);
  probes->lifeline_.reset(ends[1]);
  probes->sweeper_ = ::fork();
  if (probes->sweeper_ < 0) return fail_errno("cannot add probes", errno);
  if (probes->sweeper_ == 0) sweep_when_orphaned(theirs.get(), removals);

  for (const kernel::DynamicEvent& definition : definitions) SONDE_TRY(all.add(definition));
  for (Event& event : probes->events_) {
    const auto id = kernel::read_number(
        kernel, fmt::format("{}/events/{}/{}/id", all.folder(), group, event.name.substr(group.size() + 1)));
    if (!id) return fail("cannot add probes", "tracefs does not list " + event.name);
    event.id = *id;
  }
  return probes;
}

PrivateProbes::~PrivateProbes() {
  lifeline_.reset();
  if (sweeper_ > 0) TEMP_FAILURE_RETRY(::waitpid(sweeper_, nullptr, 0));
}

}  // namespace sonde::probe
