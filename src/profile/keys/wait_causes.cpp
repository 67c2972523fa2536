#include "profile/keys/wait_causes.h"

#include <algorithm>

#include "base/text.h"

namespace sonde::profile {
namespace {

struct CauseSigns {
  WaitCause cause;
  std::string_view prefixes;  // Of functions: compilers add suffixes, and kernels split functions.
};

constexpr CauseSigns interrupt_signs[] = {
    {WaitCause::timer, "hrtimer_wakeup process_timeout timerfd_tmrproc it_real_fn posix_timer_fn"},
    {WaitCause::disk, "bio_endio blk_update_request blk_mq_end_request __blk_mq_end_request blk_done_softirq"},
    {WaitCause::network, "net_rx_action __napi_poll"},
};

constexpr CauseSigns place_signs[] = {
    {WaitCause::disk,
     "io_schedule blk_io_schedule jbd2_ wait_transaction_locked xlog_ xfs_log_force btrfs_sync_ "
     "btrfs_commit_transaction balance_dirty_pages wb_wait_for_completion"},
    {WaitCause::timer, "msleep usleep_range timerfd_read"},
    {WaitCause::network, "tcp_ udp_ udpv6_ inet_ __inet_stream_connect rpc_wait_bit"},
    {WaitCause::child, "do_wait kernel_wait wait_for_vfork_done kernel_clone"},
    // Only a signal ends a nanosleep before its time.
    {WaitCause::process,
     "pipe_read pipe_write anon_pipe_ fifo_ unix_ futex_ do_futex locks_lock_ fcntl_setlk do_semtimedop do_msgrcv "
     "do_signal_stop ptrace_stop do_nanosleep"},
};

WaitCause first_sign(std::span<const std::string_view> functions, std::span<const CauseSigns> signs) {
  for (const std::string_view function : functions) {
    for (auto [cause, prefixes] : signs) {
      while (!prefixes.empty()) {
        if (function.starts_with(take_until(prefixes, ' '))) return cause;
      }
    }
  }
  return WaitCause::unknown;
}

}  // namespace

WaitCause cause_of_interrupt(std::span<const std::string_view> functions) {
  const WaitCause cause = first_sign(functions, interrupt_signs);
  if (cause != WaitCause::network) return cause;
  // What lies beyond the return from a hard interrupt is the code that it happened to stop.
  const auto origin = std::ranges::find_if(functions, [](std::string_view function) {
    return function.starts_with("__dev_queue_xmit") || function.find("irq_exit") != function.npos ||
           function.find("sysvec") != function.npos || function.find("_interrupt") != function.npos;
  });
  const auto is_queued_here = [](std::string_view function) { return function.starts_with("process_backlog"); };
  const bool is_sent = origin != functions.end() && origin->starts_with("__dev_queue_xmit");
  return is_sent && std::any_of(functions.begin(), origin, is_queued_here) ? WaitCause::local_packet : cause;
}

WaitCause cause_waited_for(std::span<const std::string_view> functions) { return first_sign(functions, place_signs); }

}  // namespace sonde::profile
