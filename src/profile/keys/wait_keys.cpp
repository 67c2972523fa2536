#include "profile/keys/wait_keys.h"

#include <algorithm>
#include <span>
#include <string_view>

#include <absl/container/node_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "perfdata/wait_sample.h"
#include "profile/wall_time.h"

namespace sonde::profile {
namespace {

enum class WaitCause { unknown, timer, disk, network, process, child, local_packet };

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

// From the frames of an interrupt that woke a thread. `local_packet` is one that the interrupted thread was sending.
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

// From the frames of the wait itself, for places where only one kind of thing is waited for.
WaitCause cause_waited_for(std::span<const std::string_view> functions) { return first_sign(functions, place_signs); }

using WakerKind = perfdata::Waker::Kind;

struct WakingThread {
  int32_t tid = 0;
  const std::string* name = nullptr;  // Null for no thread.

  bool operator==(const WakingThread&) const = default;
  std::string text() const { return fmt::format("{}:{}", tid, *name); }
};

struct SeenWaker {
  WakerKind kind = WakerKind::unknown;
  WakingThread thread;
  WakingThread held_up_by;
  bool is_own_process = false;
  std::vector<resolve::FrameId> frames;  // The waker's. If none was reported, the kernel's frames of the wait.

  bool operator==(const SeenWaker&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const SeenWaker& waker) {
    return Hash::combine(std::move(hash), waker.kind, waker.thread.tid, waker.thread.name, waker.held_up_by.tid,
                         waker.frames);
  }
};

// One worker's wakers. It has its own resolver, as the worker's is about the waiting thread.
class WakerTable {
 public:
  const SeenWaker& intern(const perfdata::Sample& wait, resolve::Recording& recording, StringPool& names) {
    if (!resolver_) resolver_ = std::make_unique<resolve::Resolver>(recording.machine(), recording.frames());
    const perfdata::WaitPart part = perfdata::decode_wait_part(wait, wait.time);
    const perfdata::Waker& waker = part.waker;
    seen_.kind = waker.kind;
    seen_.held_up_by = enter(part.held_up_by.pid, part.held_up_by.tid, part.until);
    seen_.thread = enter(waker.pid, waker.tid, waker.time);
    if (waker.name.front()) seen_.thread.name = names.intern(waker.name.data());
    seen_.is_own_process = waker.pid == wait.pid;
    seen_.frames.clear();

    const bool is_reported = waker.kind == WakerKind::thread || waker.kind == WakerKind::interrupt;
    if (!is_reported && waker.kind != WakerKind::timer && waker.kind != WakerKind::outside)
      return *wakers_.insert(seen_).first;
    if (!is_reported) enter(wait.pid, wait.tid, wait.time);
    perfdata::Sample sample;
    sample.callchain = is_reported ? waker.callchain : wait.callchain;
    const auto frames = resolver_->stack(sample, {}).frames;
    const auto user = std::ranges::find_if(
        frames, [&](resolve::FrameId frame) { return recording.frames()[frame].mode == perfdata::CpuMode::user; });
    // The kernel's part of a thread's stack is much the same for every lock.
    seen_.frames.assign(waker.kind == WakerKind::thread && user != frames.end() ? user : frames.begin(),
                        is_reported ? frames.end() : user);
    return *wakers_.insert(seen_).first;
  }

 private:
  // A thread outside the recorder's pid namespace has the id 0.
  WakingThread enter(int32_t pid, int32_t tid, uint64_t time) {
    const resolve::Thread& thread = resolver_->enter(pid, tid, {time, UINT64_MAX});
    return tid > 0 ? WakingThread{tid, thread.name} : WakingThread();
  }

  std::unique_ptr<resolve::Resolver> resolver_;
  absl::node_hash_set<SeenWaker> wakers_;
  SeenWaker seen_;
};

// The innermost first.
struct WakerFunctions {
  std::vector<std::string_view> kernel, user;
};

WakerFunctions name_waker_frames(const SeenWaker& waker, const resolve::FrameTable& frames) {
  WakerFunctions named;
  for (const resolve::FrameId frame : waker.frames) {
    const bool is_kernel = frames[frame].mode == perfdata::CpuMode::kernel;
    std::vector<std::string_view>& functions = is_kernel ? named.kernel : named.user;
    const resolve::Function* function = frames.function(frame);
    for (const resolve::Site& site : function && !is_kernel ? frames.sites(frame) : std::span<const resolve::Site>()) {
      if (site.function && site.function->is_inlined()) functions.emplace_back(site.function->name());
    }
    const resolve::Dso* dso = frames[frame].dso;
    functions.push_back(function ? std::string_view(function->name())
                        : dso    ? std::string_view(dso->short_name())
                                 : "[unknown]");
    // All that is nearer is the tracepoint's own machinery.
    if (is_kernel && functions.back() == "try_to_wake_up") functions.clear();
  }
  return named;
}

std::string with_functions(const std::string& who, std::span<const std::string_view> functions) {
  return functions.empty() ? who : fmt::format("{}  {}", who, fmt::join(functions, " <- "));
}

std::string cause_text(WaitCause cause) {
  switch (cause) {
    case WaitCause::timer:
      return "[timer]";
    case WaitCause::disk:
      return "[disk I/O]";
    case WaitCause::network:
    case WaitCause::local_packet:
      return "[network I/O]";
    case WaitCause::process:
    case WaitCause::child:
      return "[another process]";
    default:
      return "[another process, or I/O]";
  }
}

std::string unreported_waker_text(const SeenWaker& waker, WaitCause waited_for) {
  if (waker.kind == WakerKind::timer) return cause_text(waited_for == WaitCause::disk ? waited_for : WaitCause::timer);
  // An exit ends a wait for that child, a join of that thread, and a wait for what the child had open or signals.
  const bool is_by_exit =
      waited_for == WaitCause::process ||
      (!waker.is_own_process && (waited_for == WaitCause::child || waited_for == WaitCause::unknown));
  return waker.thread.name && is_by_exit ? waker.thread.text() + "  [exit]" : cause_text(waited_for);
}

std::string waker_text(const SeenWaker& waker, const resolve::FrameTable& frames) {
  if (waker.kind == WakerKind::unknown) return "[unknown]";
  if (waker.kind == WakerKind::preempted) return "[waiting for a CPU]";
  if (waker.kind == WakerKind::unfinished) return "[still waiting]";
  const auto [kernel, user] = name_waker_frames(waker, frames);
  if (waker.kind == WakerKind::timer || waker.kind == WakerKind::outside)
    return unreported_waker_text(waker, cause_waited_for(kernel));
  if (waker.kind == WakerKind::interrupt) {
    const WaitCause cause = cause_of_interrupt(kernel);
    if (cause == WaitCause::unknown) return with_functions("[interrupt]", kernel);
    return cause == WaitCause::local_packet && waker.thread.name ? with_functions(waker.thread.text(), user)
                                                                 : cause_text(cause);
  }
  std::string who = waker.thread.name ? waker.thread.text() : cause_text(WaitCause::process);
  if (waker.held_up_by.name) who += fmt::format(" [held up by {}]", waker.held_up_by.text());
  return with_functions(who, user.empty() ? kernel : user);
}

// Variables are not in mappings of code, which are all that is recorded, but lie at a fixed distance above them.
std::string variable_text(const resolve::AddressSpace& space, RuntimeAddress address, resolve::Moment moment) {
  constexpr int nearest_files = 4;
  const std::vector<resolve::Mapping> mappings = space.last_mappings();
  auto below = std::ranges::upper_bound(mappings, address, {}, &resolve::Mapping::start);
  for (int tried = 0; below != mappings.begin() && tried < nearest_files;) {
    const resolve::Mapping* mapping = space.find((--below)->start, moment);
    const image::Image* image =
        mapping && mapping->dso && mapping->dso->kind() == resolve::Dso::Kind::file ? mapping->dso->image() : nullptr;
    if (!image) continue;
    ++tried;
    const auto middle = image->link_address(mapping->start_offset + (mapping->end - mapping->start) / 2);
    if (!middle) continue;
    const LinkAddress linked = *middle + (address - mapping->start) - (mapping->end - mapping->start) / 2;
    const image::Symbol* symbol = image->symbol_at(linked);
    if (!symbol || !symbol->covers(linked)) continue;
    const std::string name = image::demangle(symbol->name);
    return linked == symbol->start ? name : fmt::format("{}+{:#x}", name, linked - symbol->start);
  }
  return fmt::format("{:#x}", raw(address));
}

Result<uint32_t> find_wait_event(const resolve::Recording& recording, std::string_view key) {
  if (const auto wall = WallTime::of(recording.metadata().events)) return wall->wait_event();
  return fail(fmt::format("cannot sort by {}", key), "the recording has no waits", "record with --off-cpu");
}

}  // namespace

Result<SortKey> make_waker_key(resolve::Recording& recording) {
  struct Tables {
    std::vector<WakerTable> by_worker;
    StringPool names;
  };
  const uint32_t waits = SONDE_TRY(find_wait_event(recording, "waker"));
  const auto tables = std::make_shared<Tables>();
  tables->by_worker.resize(recording.worker_count());
  const auto value = [waits, tables, &recording](const resolve::SampleView& seen) -> uint64_t {
    if (seen.event != waits) return 0;
    return reinterpret_cast<uintptr_t>(
        &tables->by_worker[seen.worker.index].intern(seen.sample, recording, tables->names));
  };
  const auto describe = [tables, &frames = recording.frames()](uint64_t waker) {
    return Cell{0, waker ? printable(waker_text(*reinterpret_cast<const SeenWaker*>(waker), frames)) : "[running]"};
  };
  const auto next_change = [](const perfdata::Sample& wait, uint64_t time) {
    return perfdata::decode_wait_part(wait, time).until;
  };
  return SortKey{.is_padded_at_end = false, .value = value, .describe = describe, .next_change = next_change};
}

Result<SortKey> make_lock_key(resolve::Recording& recording) {
  struct Tables {
    std::vector<absl::flat_hash_map<std::pair<uint32_t, uint64_t>, const std::string*>> by_worker;
    StringPool names;
  };
  const uint32_t waits = SONDE_TRY(find_wait_event(recording, "lock"));
  const auto tables = std::make_shared<Tables>();
  tables->by_worker.resize(recording.worker_count());
  const auto value = [waits, tables](const resolve::SampleView& seen) -> uint64_t {
    if (seen.event != waits || seen.sample.addr == 0 || !seen.thread.space) return 0;
    const std::string*& name = tables->by_worker[seen.worker.index][{seen.thread.space_version, seen.sample.addr}];
    if (!name)
      name = tables->names.intern(
          variable_text(*seen.thread.space, RuntimeAddress{seen.sample.addr}, seen.worker.resolver.moment()));
    return reinterpret_cast<uintptr_t>(name);
  };
  return SortKey{.value = value, .describe = [tables](uint64_t name) {
                   return Cell{0, name ? printable(*reinterpret_cast<const std::string*>(name)) : "[none]"};
                 }};
}

Result<SortKey> make_state_key(resolve::Recording& recording) {
  const uint32_t waits = SONDE_TRY(find_wait_event(recording, "state"));
  const auto value = [waits](const resolve::SampleView& seen) -> uint64_t {
    return seen.event != waits ? 0 : perfdata::decode_waker(seen.sample).kind == WakerKind::preempted ? 1 : 2;
  };
  return SortKey{.value = value, .describe = [](uint64_t state) {
                   return Cell{0, std::array{"running", "runnable", "waiting"}[state]};
                 }};
}

}  // namespace sonde::profile
