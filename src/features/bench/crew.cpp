#include "features/bench/crew.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "features/bench/benchmark.h"

namespace sonde::features {

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (::sched_getaffinity(0, sizeof set, &set) != 0) return {0};
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

Crew::Crew(Kind kind)
    : kind_(kind),
      ready_(::eventfd(0, EFD_CLOEXEC)),
      begun_(::eventfd(0, EFD_CLOEXEC)),
      dismissed_(::eventfd(0, EFD_CLOEXEC)) {}

Crew::~Crew() {
  ::eventfd_write(dismissed_.get(), 1);
  wait_for_members();
}

int Crew::serve(const Work& work) const {
  ::eventfd_write(ready_.get(), 1);
  pollfd signals[] = {{begun_.get(), POLLIN, 0}, {dismissed_.get(), POLLIN, 0}};
  while (::poll(signals, std::size(signals), -1) <= 0) {
    if (errno != EINTR) return errno;
  }
  return signals[0].revents ? work() : 0;
}

Result<> Crew::add(const Work& work) {
  const auto cannot_start = [](int error) {
    return fail_errno("cannot start the benchmark's tasks", error, "ask for fewer, or raise the limits of ulimit");
  };
  if (!ready_ || !begun_ || !dismissed_) return cannot_start(EMFILE);
  if (kind_ == Kind::processes) {
    const pid_t child = ::fork();
    if (child < 0) return cannot_start(errno);
    if (child == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::_exit(serve(work));
    }
    processes_.push_back(child);
  } else {
    try {
      threads_.emplace_back([this, work] {
        if (const int error = serve(work)) error_ = error;
      });
    } catch (const std::system_error& error) {
      return cannot_start(error.code().value());
    }
  }
  ++unready_;
  return {};
}

Result<> Crew::add_pinned(const Work& work) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpus_[threads_.size() % cpus_.size()], &one);
  SONDE_TRY(add(work));
  ::pthread_setaffinity_np(threads_.back().native_handle(), sizeof one, &one);
  return {};
}

void Crew::wait_until_ready() {
  for (eventfd_t count = 0; unready_ > 0 && ::eventfd_read(ready_.get(), &count) == 0;) unready_ -= count;
}

void Crew::begin() {
  wait_until_ready();
  ::eventfd_write(begun_.get(), 1);
}

int Crew::wait_for_members() {
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  for (const pid_t child : std::exchange(processes_, {})) {
    int status = 0;
    if (::waitpid(child, &status, 0) > 0 && status != 0) error_ = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
  }
  return error_;
}

Result<> Crew::join() {
  if (const int error = wait_for_members()) return fail_errno("a task of the benchmark has failed", error);
  return {};
}

Result<double> Crew::run_for(uint32_t seconds, std::atomic<bool>& is_over, const std::function<void()>& rouse) {
  begin();
  const Stopwatch watch;
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
  is_over = true;
  const double elapsed = watch.seconds();
  if (rouse) rouse();
  SONDE_TRY(join());
  return elapsed;
}

}  // namespace sonde::features
