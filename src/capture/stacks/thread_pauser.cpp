#include "capture/stacks/thread_pauser.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/rings/drain.h"
#include "kernel/process_status.h"

namespace sonde::capture {
namespace {

// A program ignores it unless it has asked for it, so one that is on its way when we leave does no harm. Ours would
// swallow a second one that was sent to the same thread meanwhile, and runtimes send their threads SIGURG, but not
// this.
constexpr int pause_signal = SIGWINCH;
constexpr int wake_signal = SIGURG;  // For our own thread.

// Ctrl-Z reaches the program only through us, so we must not stop before it has.
void stop_after_program(int) {
  const int error = errno;
  const timespec delay{.tv_nsec = 200'000'000};
  ::nanosleep(&delay, nullptr);
  ::kill(::getpid(), SIGSTOP);
  errno = error;
}

void mask_signal(int how, int signal) {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, signal);
  ::pthread_sigmask(how, &signals, nullptr);
}

struct StackHints {
  uint64_t thread_pointer = 0;
  uint64_t goroutine = 0;
  user_regs_struct registers{};  // It starts as the kernel's pt_regs does.
};

std::optional<StackHints> read_paused_registers(int32_t tid, ThreadPauser::Pause& pause) {
  user_regs_struct r{};
#ifdef __aarch64__
  StackHints hints;
  iovec all{&r, sizeof r}, pointer{&hints.thread_pointer, sizeof hints.thread_pointer};
  if (::ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &all) != 0 || all.iov_len != sizeof r) return std::nullopt;
  ::ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &pointer);
  std::ranges::copy(r.regs, pause.registers.begin());
  pause.registers[sampled_stack_pointer] = r.sp;
  pause.registers[sampled_program_counter] = r.pc;
  hints.goroutine = r.regs[28];
  hints.registers = r;
  return hints;
#else
  constexpr uint64_t code_segment_32 = 0x23;
  if (::ptrace(PTRACE_GETREGS, tid, nullptr, &r) != 0) return std::nullopt;
  pause.registers = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.eflags, r.cs,  r.ss,
                     r.ds,  r.es,  r.fs,  r.gs,  r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13,    r.r14, r.r15};
  if (r.cs == code_segment_32) pause.abi = perfdata::Registers::bits32;
  return StackHints{r.fs_base, r.r14, r};
#endif
}

// 0 if nothing bounds it but the end of its mapping.
uint64_t top_of_paused_stack(int32_t tid, uint64_t sp, const StackHints& hints) {
  std::array<uint64_t, 2> bounds{};  // With which Go's description of a goroutine starts.
  const iovec into{bounds.data(), sizeof bounds}, from{reinterpret_cast<void*>(hints.goroutine), sizeof bounds};
  ::process_vm_readv(tid, &into, 1, &from, 1, 0);
  const uint64_t size = bounds[1] - bounds[0];
  if (sp - bounds[0] < size && size >= 2048 && std::has_single_bit(size)) return bounds[1];
  return hints.thread_pointer > sp ? hints.thread_pointer : 0;
}

}  // namespace

Result<> ThreadPauser::start() {
  // Only a signal ends the tracer's wait. Without SA_RESTART, this handler lets it.
  struct sigaction wake{};
  wake.sa_handler = [](int) {};
  ::sigaction(wake_signal, &wake, nullptr);
  if (settings_.own_child != 0 && std::signal(SIGTSTP, stop_after_program) == SIG_IGN) std::signal(SIGTSTP, SIG_IGN);
  std::promise<Result<>> started;
  std::future<Result<>> outcome = started.get_future();
  thread_ = std::thread(&ThreadPauser::trace, this, std::move(started));
  return outcome.get();
}

void ThreadPauser::stop() {
  if (!thread_.joinable()) return;
  for (is_stopping_ = true; !has_stopped_; std::this_thread::sleep_for(std::chrono::microseconds(200)))
    ::pthread_kill(thread_.native_handle(), wake_signal);
  thread_.join();
}

bool ThreadPauser::has_pause_of(int32_t tid) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pauses_, [&](const Pause& pause) { return pause.moment.tid == tid; });
}

std::vector<ThreadPauser::Pause> ThreadPauser::take_until(uint64_t time) {
  const std::lock_guard lock(mutex_);
  const auto later =
      std::ranges::partition_point(pauses_, [&](const Pause& pause) { return pause.moment.ended <= time; });
  std::vector<Pause> taken(std::make_move_iterator(pauses_.begin()), std::make_move_iterator(later));
  pauses_.erase(pauses_.begin(), later);
  return taken;
}

Result<> ThreadPauser::seize_all() {
  const long children = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
  for (const Task& task : settings_.tasks) {
    if (::ptrace(PTRACE_SEIZE, task.tid, nullptr, PTRACE_O_TRACEEXEC | (settings_.follows_children ? children : 0)) ==
        0) {
      follow(task.tid);
    } else if (const int error = errno;
               error != ESRCH && kernel::status_field(kernel_, std::to_string(task.tid), "State") != "Z") {
      return fail_errno(fmt::format("cannot pause thread {}", task.tid), error,
                        "detach any debugger; where kernel.yama.ptrace_scope is 1, let sonde start the program");
    }
  }
  return {};
}

// A thread that gets no timer keeps the samples that the kernel takes.
void ThreadPauser::follow(int32_t tid) {
  Traced& traced = traced_[tid] = {};
  traced.pid =
      static_cast<int32_t>(parse_unsigned(kernel::status_field(kernel_, std::to_string(tid), "Tgid")).value_or(tid));
  perfdata::Attr attr{.type = perfdata::event_type::software, .config = perfdata::software_event::cpu_clock};
  attr.sample_period = settings_.period_ns;
  attr.exclude_kernel = attr.exclude_hv = 1;
  traced.timer = kernel_.open_event(attr, {.tid = tid}).value_or(UniqueFd());
  const f_owner_ex owner{F_OWNER_TID, tid};
  const int fd = traced.timer.get();
  if (::fcntl(fd, F_SETOWN_EX, &owner) == 0 && ::fcntl(fd, F_SETSIG, pause_signal) == 0) ::fcntl(fd, F_SETFL, O_ASYNC);
}

// When this thread ends, the kernel lets go of all that it traces, with any signal that one was about to get.
void ThreadPauser::trace(std::promise<Result<>> started) {
  ::pthread_setname_np(::pthread_self(), "sonde-pause");
  ask_to_run_promptly();
  mask_signal(SIG_UNBLOCK, wake_signal);
  mask_signal(SIG_BLOCK, SIGTSTP);
  const Result<> seized = seize_all();
  started.set_value(seized);
  constexpr int any_change = WEXITED | WSTOPPED | __WALL | __WNOTHREAD;
  while (seized && !is_stopping_) {
    siginfo_t change{};
    if (::waitid(P_ALL, 0, &change, any_change | WNOWAIT) != 0) {
      if (errno == EINTR) continue;
      break;
    }
    const int32_t tid = change.si_pid;
    const bool has_ended = change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED;
    if (has_ended) traced_.erase(tid);
    if (has_ended && tid == settings_.own_child) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      continue;
    }
    change = {};
    ::waitid(P_PID, tid, &change, (has_ended ? any_change : any_change & ~WEXITED) | WNOHANG);
    if (!has_ended && change.si_pid == tid) handle_stop(tid, change.si_status);
  }
  traced_.clear();
  has_stopped_ = true;
}

bool ThreadPauser::is_own_signal(int32_t tid, const Traced& traced) const {
  siginfo_t signal{};
  return ::ptrace(PTRACE_GETSIGINFO, tid, nullptr, &signal) == 0 && signal.si_code == POLL_IN &&
         signal.si_fd == traced.timer.get();
}

void ThreadPauser::handle_stop(int32_t tid, int status) {
  const int event = status >> 8;
  long signal = status & 0xff;
  if (event == PTRACE_EVENT_EXEC) {  // The thread that called it may have had another id.
    unsigned long former = 0;
    ::ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &former);
    if (std::cmp_not_equal(former, tid))
      std::erase_if(traced_, [&](const auto& entry) { return entry.second.pid == tid; });
  }
  if (!traced_.contains(tid)) follow(tid);
  if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {  // Job control has stopped it, and it must stay so.
    ::ptrace(PTRACE_LISTEN, tid, nullptr, nullptr);
    return;
  }
  if (event != 0) {
    signal = 0;
  } else if (const Traced& traced = traced_.at(tid); signal == pause_signal && is_own_signal(tid, traced)) {
    if (is_sampling_) look_at(tid, traced);
    signal = 0;
  }
  ::ptrace(PTRACE_CONT, tid, nullptr, signal);
}

void ThreadPauser::look_at(int32_t tid, const Traced& traced) {
  Pause pause{.pid = traced.pid};
  const std::optional<StackHints> hints = read_paused_registers(tid, pause);
  if (!hints) return;
  const uint64_t sp = pause.registers[sampled_stack_pointer];
  const auto stack = stacks_.read(tid, sp, top_of_paused_stack(tid, sp, *hints),
                                  DeepStacks::max_stack_bytes(1e9 / static_cast<double>(settings_.period_ns)));
  if (const auto interpreter = runtimes_.find_interpreter(traced.pid, monotonic_now())) {
    const auto words =
        std::bit_cast<std::array<uint64_t, sizeof hints->registers / sizeof(uint64_t)>>(hints->registers);
    stack->script = interpreter->read_frames({hints->thread_pointer, words});
  }
  pause.stack = stack;
  const std::lock_guard lock(mutex_);
  const uint64_t now = monotonic_now();
  pause.moment = {tid, sp, pause.registers[sampled_program_counter], now, now};
  pauses_.push_back(std::move(pause));
}

}  // namespace sonde::capture
