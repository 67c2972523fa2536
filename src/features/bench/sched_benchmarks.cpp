// Tasks that keep waking each other.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>

#include <fmt/format.h>

#include "base/text.h"
#include "features/bench/benchmark.h"
#include "features/bench/crew.h"
#include "kernel/machine.h"

namespace sonde::features {
namespace {

struct BenchChannel {
  static Result<BenchChannel> open(bool is_pipe, int flags = 0) {
    int ends[2];
    if ((is_pipe ? ::pipe2(ends, flags) : ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) != 0)
      return fail_errno("cannot connect the benchmark's tasks", errno, "ask for fewer, or raise ulimit -n");
    return BenchChannel{UniqueFd(ends[0]), UniqueFd(ends[1])};
  }
  UniqueFd from, into;
};

// With `waiter`, an epoll descriptor that watches it, `fd` need not block.
int receive_message(int fd, std::span<std::byte> message, int waiter = -1) {
  while (!message.empty()) {
    if (epoll_event event; waiter >= 0 && ::epoll_wait(waiter, &event, 1, -1) < 0 && errno != EINTR) return errno;
    const ssize_t count = ::read(fd, message.data(), message.size());
    if (count == 0) return EPIPE;
    if (count < 0 && errno != EINTR && errno != EAGAIN) return errno;
    message = message.subspan(std::max<ssize_t>(count, 0));
  }
  return 0;
}

int send_message(int fd, ByteSpan message) {
  const auto sent = write_fully(fd, message);
  return sent ? 0 : sent.error();
}

class MessagingBenchmark : public Benchmark {
 public:
  cli::OptionTable options() override {
    return {{'g', "group=N", bench_count(&groups_, 800), "The number of groups; 10 by default"},
            {'l', "nr_loops=N", bench_count(&loops_), "Messages from each sender to each receiver; 100 by default"},
            {'p', "pipe", &uses_pipes_, "Send through pipes instead of sockets"},
            {'t', "thread", &uses_threads_, "Use threads instead of processes"}};
  }

  Result<> run(const BenchRun& run) override {
    std::vector<std::vector<BenchChannel>> channels(groups_);
    Crew crew(uses_threads_ ? Crew::Kind::threads : Crew::Kind::processes);
    for (std::vector<BenchChannel>& group : channels) {
      for (size_t i = 0; i < group_size; ++i) group.push_back(SONDE_TRY(BenchChannel::open(uses_pipes_)));
      for (const BenchChannel& channel : group) SONDE_TRY(crew.add([&] { return receive_all(channel); }));
      for (size_t i = 0; i < group_size; ++i) SONDE_TRY(crew.add([&] { return send_all(group); }));
      if (!uses_threads_) group.clear();
    }
    crew.wait_until_ready();
    const Stopwatch watch;
    crew.begin();
    SONDE_TRY(crew.join());
    print_bench_time(run,
                     fmt::format("# {0} sender and receiver {1} per group\n# {2} groups == {3} {1} run\n", group_size,
                                 uses_threads_ ? "threads" : "processes", groups_, 2 * group_size * groups_),
                     watch.seconds());
    return {};
  }

 private:
  static constexpr size_t group_size = 20;
  using Message = std::array<std::byte, 100>;

  int receive_all(const BenchChannel& channel) const {
    Message message;
    for (uint64_t left = uint64_t{loops_} * group_size; left > 0; --left) {
      if (const int error = receive_message(channel.from.get(), message)) return error;
    }
    return 0;
  }

  int send_all(std::span<const BenchChannel> group) const {
    const Message message{};
    for (uint32_t loop = 0; loop < loops_; ++loop) {
      for (const BenchChannel& channel : group) {
        if (const int error = send_message(channel.into.get(), message)) return error;
      }
    }
    return 0;
  }

  uint32_t groups_ = 10, loops_ = 100;
  bool uses_pipes_ = false, uses_threads_ = false;
};

class PipeBenchmark : public Benchmark {
 public:
  cli::OptionTable options() override {
    return {{'l', "loop=N", bench_count(&loops_), "The number of round trips; a million by default"},
            {'T', "threaded", &uses_threads_, "Use threads instead of processes"},
            {'n', "nonblocking", &uses_epoll_, "Wait in epoll instead of in read"},
            {'s', "write-size=BYTES", bench_count(&size_), "The size of a message; 4 by default"},
            {'G', "cgroups=FIRST,SECOND", &cgroups_, "Put the two tasks in these cgroups, which must exist"}};
  }

  Result<> run(const BenchRun& run) override {
    if (!cgroups_.empty() && cgroups_.size() != 2) return fail_usage("cannot use -G", "it takes two cgroups");
    std::array<BenchChannel, 2> pipes;
    std::array<UniqueFd, 2> waiters, cgroups;
    for (const size_t side : {0, 1}) {
      pipes[side] = SONDE_TRY(open_pipe());
      if (uses_epoll_) waiters[side] = SONDE_TRY(watch(pipes[side].from.get()));
      if (!cgroups_.empty()) cgroups[side] = SONDE_TRY(open_cgroup(run.context.kernel, cgroups_[side]));
    }
    Crew crew(uses_threads_ ? Crew::Kind::threads : Crew::Kind::processes);
    for (const size_t side : {0, 1}) {
      SONDE_TRY(crew.add([&, side] {
        // One that cannot move still plays, or the other would wait for ever.
        const int unmoved = cgroups[side] ? send_message(cgroups[side].get(), as_bytes("0")) : 0;
        return play(pipes[side].from.get(), pipes[1 - side].into.get(), waiters[side].get()) ?: unmoved;
      }));
    }
    crew.wait_until_ready();
    const Stopwatch watch;
    crew.begin();
    SONDE_TRY(crew.join());
    const std::string_view tasks = uses_threads_ ? "threads" : "processes";
    print_bench_rate(run, fmt::format("# Executed {} pipe operations between two {}\n", loops_, tasks), watch.seconds(),
                     loops_);
    return {};
  }

 private:
  Result<BenchChannel> open_pipe() const {
    BenchChannel pipe = SONDE_TRY(BenchChannel::open(true, uses_epoll_ ? O_NONBLOCK : 0));
    // One side may be a message ahead, and must not find the pipe full if it cannot wait.
    const int size = static_cast<int>(std::min<uint64_t>(uint64_t{size_} << uses_epoll_, INT_MAX));
    if (size > ::fcntl(pipe.into.get(), F_GETPIPE_SZ) && ::fcntl(pipe.into.get(), F_SETPIPE_SZ, size) < 0)
      return fail_errno(fmt::format("cannot make a pipe of {} bytes", size), errno, "see the setting fs.pipe-max-size");
    return pipe;
  }

  static Result<UniqueFd> watch(int fd) {
    UniqueFd waiter(::epoll_create1(EPOLL_CLOEXEC));
    epoll_event event{.events = EPOLLIN};
    if (::epoll_ctl(waiter.get(), EPOLL_CTL_ADD, fd, &event) != 0) return fail_errno("cannot use epoll", errno);
    return waiter;
  }

  Result<UniqueFd> open_cgroup(kernel::Kernel& kernel, const std::string& name) const {
    const std::string folder = SONDE_TRY(kernel::find_cgroup_root(kernel)) + "/" + name;
    for (const char* file : {uses_threads_ ? "/cgroup.threads" : "/cgroup.procs", "/tasks"}) {
      if (UniqueFd fd(::open((folder + file).c_str(), O_WRONLY | O_CLOEXEC)); fd) return fd;
      if (errno != ENOENT) break;
    }
    return fail_errno(fmt::format("cannot enter the cgroup {}", printable(folder)), errno, "make it first, as root");
  }

  // Both send first, as in perf 7.2, whose figures are to compare.
  int play(int from, int into, int waiter) const {
    Bytes ball(size_);
    for (uint32_t loop = 0; loop < loops_; ++loop) {
      if (const int error = send_message(into, ball)) return error;
      if (const int error = receive_message(from, ball, waiter)) return error;
    }
    return 0;
  }

  uint32_t loops_ = 1'000'000, size_ = 4;
  bool uses_threads_ = false, uses_epoll_ = false;
  std::vector<std::string> cgroups_;
};

// One thread's calls of getppid are answered by another. The filter binds only that thread, and ends with it.
class SeccompBenchmark : public Benchmark {
 public:
  cli::OptionTable options() override {
    return {{'l', "loop=N", bench_count(&loops_), "The number of calls; a million by default"},
            {'s', "sync-mode", &is_synchronous_, "Have the kernel hand the CPU straight over"}};
  }

  Result<> run(const BenchRun& run) override {
    std::promise<int> made;  // The listener, or a negated errno.
    Crew crew;
    SONDE_TRY(crew.add([&] {
      const int listener = install_filter();
      made.set_value(listener);
      for (uint32_t loop = 0; loop < loops_ && listener >= 0 && ::syscall(SYS_getppid) == answer;) ++loop;
      return 0;
    }));
    crew.begin();
    const int fd = made.get_future().get();
    if (fd < 0) return fail_errno("cannot install a seccomp filter", -fd, "it needs Linux 5.0 or later");
    const UniqueFd listener(fd);  // Closing it fails the calls, which ends the thread.
    constexpr unsigned long set_flags = _IOW('!', 4, uint64_t);
    if (is_synchronous_ && ::ioctl(fd, set_flags, 1UL) != 0)
      return fail_errno("cannot use --sync-mode", errno, "it needs Linux 6.6 or later");
    const Stopwatch watch;
    for (uint32_t loop = 0; loop < loops_; ++loop) {
      seccomp_notif request{};
      if (::ioctl(fd, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return fail_errno("cannot receive a call", errno);
      seccomp_notif_resp response{.id = request.id, .val = answer};
      if (::ioctl(fd, SECCOMP_IOCTL_NOTIF_SEND, &response) != 0) return fail_errno("cannot answer a call", errno);
    }
    print_bench_rate(run, fmt::format("# Executed {} system calls\n", loops_), watch.seconds(), loops_);
    return crew.join();
  }

 private:
  static constexpr int answer = INT32_MAX;

  static int install_filter() {
    sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    const sock_fprog program{std::size(steps), steps};
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const long listener = ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    return listener < 0 ? -errno : static_cast<int>(listener);
  }

  uint32_t loops_ = 1'000'000;
  bool is_synchronous_ = false;
};

}  // namespace

std::span<const BenchmarkInfo> sched_benchmarks() {
  static constexpr BenchmarkInfo all[] = {
      {"sched", "messaging", "Groups of 20 tasks write to 20 others", make_benchmark<MessagingBenchmark>},
      {"sched", "pipe", "Two tasks exchange messages", make_benchmark<PipeBenchmark>},
      {"sched", "seccomp-notify", "One task answers the system calls of another", make_benchmark<SeccompBenchmark>},
  };
  return all;
}

}  // namespace sonde::features
