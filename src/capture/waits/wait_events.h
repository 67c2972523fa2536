// The events behind `record --off-cpu`: SWITCH records say when a thread waits, a sample at each context switch says
// where, and tracepoints say who woke it, or which timer it had set.
#pragma once
#include "capture/targets/target.h"
#include "events/opening/open.h"
#include "perfdata/event_table.h"

namespace sonde::capture {

// That of a system call. The samples of switches keep it, as it tells which lock a thread waits for.
unsigned first_argument_register(kernel::Kernel& kernel);

enum class WaitStacks {
  by_frame_pointers,
  copied_by_kernel,
  copied_by_bpf,
  chosen_by_bpf,  // Which also sends those of wakers. See kernel/bpf/wait_chooser.h.
};

// The kernel's functions in which a thread waits for the futex that its first argument points to.
struct FutexCode {
  bool is_in(std::span<const uint64_t> chain) const;

  std::vector<std::pair<uint64_t, uint64_t>> ranges;
};

// Appends what this user may have.
FutexCode add_wait_events(kernel::Kernel& kernel, WaitStacks stacks, events::Plan& plan);

// A sample of the switches' event that comes at the end of its wait has the period 0, and one of these as its address.
enum LateWaitSample : uint8_t { of_long_wait, of_drawn_wait };

struct WaitEvents {
  // `opened` is from a plan that add_wait_events has seen.
  static WaitEvents find(kernel::Kernel& kernel, const perfdata::EventTable& opened);

  // As the file describes them: one event for the waits takes the place of those that were added.
  std::vector<perfdata::Event> stored(std::vector<perfdata::Event> events, bool keeps_switches) const;
  // What this user does not get. Empty if nothing.
  std::optional<Error> shortfall(kernel::Kernel& kernel) const;
  // By the clock of the records.
  uint64_t now() const;
  // A timer's deadline is by a clock that its tracepoint does not name. Gives it by the clock of the records.
  uint64_t on_own_clock(uint64_t deadline) const;

  uint32_t switches = 0;
  std::optional<uint32_t> wakings;
  std::optional<uint32_t> waker_stacks;  // If set, wakings have no stacks. Each sample's address is the woken thread.
  std::optional<uint32_t> timeouts, process_timers;  // Both or neither. They fire when a timer is set.
  // Only inside a pid namespace: tracepoints have the ids from outside it, and this pairs them with those within.
  std::optional<uint32_t> outer_ids;
  size_t woken_tid_offset = 0;  // In the raw data of a waking.
  size_t timer_offset = 0, deadline_offset = 0;
  unsigned argument_register = 0;
  bool samples_switches = false;
  int32_t clock = 0;
  FutexCode futex_code;
  uint64_t threshold = 0;  // If BPF chooses among waits: the length from which it keeps all.
};

// Which threads the events tell of.
struct FollowedThreads {
  std::optional<std::vector<int>> at_start;  // Sorted. If set, other threads that already ran are not followed.
  bool only_if_sampled = false;              // SWITCH records cover more than the samples do, as with a cgroup.

  bool has(int tid) const { return !at_start || std::ranges::binary_search(*at_start, tid); }
};
FollowedThreads followed_threads(const Target& target);

}  // namespace sonde::capture
