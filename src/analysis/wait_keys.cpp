#include "analysis/wait_keys.h"

#include <absl/container/node_hash_set.h>
#include <fmt/format.h>

#include "analysis/wall_time.h"
#include "base/text.h"
#include "perfdata/wait_sample.h"

namespace sonde::analysis {
namespace {

using WakerKind = perfdata::Waker::Kind;

struct SeenWaker {
  WakerKind kind = WakerKind::unknown;
  int32_t tid = 0;
  const std::string* name = nullptr;
  std::vector<resolve::FrameId> frames;

  bool operator==(const SeenWaker&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const SeenWaker& waker) {
    return Hash::combine(std::move(hash), waker.kind, waker.tid, waker.name, waker.frames);
  }
};

// One worker's wakers. It has its own resolver, as the worker's is about the waiting thread.
class WakerTable {
 public:
  const SeenWaker& intern(const perfdata::Waker& waker, resolve::Recording& recording, StringPool& names) {
    seen_.kind = waker.kind;
    seen_.tid = 0;
    seen_.name = nullptr;
    seen_.frames.clear();
    if (waker.kind == WakerKind::thread || waker.kind == WakerKind::interrupt) resolve(waker, recording, names);
    return *wakers_.insert(seen_).first;
  }

 private:
  void resolve(const perfdata::Waker& waker, resolve::Recording& recording, StringPool& names) {
    if (!resolver_) resolver_ = std::make_unique<resolve::Resolver>(recording.machine(), recording.frames());
    const resolve::Thread& thread = resolver_->enter(waker.pid, waker.tid, {waker.time, UINT64_MAX});
    if (waker.kind == WakerKind::thread) {
      seen_.tid = waker.tid;
      seen_.name = waker.name.front() ? names.intern(waker.name.data()) : thread.name;
    }
    perfdata::Sample sample;
    sample.callchain = waker.callchain;
    const auto frames = resolver_->stack(sample, {}).frames;
    // The kernel's part of a thread's stack is much the same for every lock.
    const auto user = std::ranges::find_if(
        frames, [&](resolve::FrameId frame) { return recording.frames()[frame].mode == perfdata::CpuMode::user; });
    seen_.frames.assign(user == frames.end() ? frames.begin() : user, frames.end());
  }

  std::unique_ptr<resolve::Resolver> resolver_;
  absl::node_hash_set<SeenWaker> wakers_;
  SeenWaker seen_;
};

std::string waker_text(const SeenWaker& waker, const resolve::FrameTable& frames) {
  if (waker.kind == WakerKind::unknown) return "[unknown]";
  if (waker.kind == WakerKind::preempted) return "[waiting for a CPU]";
  if (waker.kind == WakerKind::unfinished) return "[still waiting]";
  std::vector<std::string_view> functions;
  for (const resolve::FrameId frame : waker.frames) {
    const bool is_kernel = frames[frame].mode == perfdata::CpuMode::kernel;
    const resolve::Function* function = frames.function(frame);
    for (const resolve::Site& site : function && !is_kernel ? frames.sites(frame) : std::span<const resolve::Site>()) {
      if (site.function && site.function->is_inlined()) functions.emplace_back(site.function->name());
    }
    const resolve::Dso* dso = frames[frame].dso;
    functions.push_back(function && function->has_name() ? std::string_view(function->name())
                        : dso                            ? std::string_view(dso->short_name())
                                                         : "[unknown]");
    // All that is nearer is the tracepoint's own machinery.
    if (is_kernel && functions.back() == "try_to_wake_up") functions.clear();
  }
  const std::string who = waker.name ? fmt::format("{}:{}", waker.tid, *waker.name) : "[interrupt]";
  return printable(functions.empty() ? who : fmt::format("{}  {}", who, fmt::join(functions, " <- ")));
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
  const auto value = [waits, tables, &recording](const Observation& seen) -> uint64_t {
    if (seen.event != waits) return 0;
    return reinterpret_cast<uintptr_t>(
        &tables->by_worker[seen.worker.index].intern(perfdata::decode_waker(seen.sample), recording, tables->names));
  };
  const auto describe = [tables, &frames = recording.frames()](uint64_t waker) {
    return Cell{0, waker ? waker_text(*reinterpret_cast<const SeenWaker*>(waker), frames) : "[running]"};
  };
  return SortKey{.is_padded_at_end = false, .value = value, .describe = describe};
}

Result<SortKey> make_state_key(resolve::Recording& recording) {
  const uint32_t waits = SONDE_TRY(find_wait_event(recording, "state"));
  const auto value = [waits](const Observation& seen) -> uint64_t {
    return seen.event != waits ? 0 : perfdata::decode_waker(seen.sample).kind == WakerKind::preempted ? 1 : 2;
  };
  return SortKey{.value = value, .describe = [](uint64_t state) {
                   return Cell{0, std::array{"running", "runnable", "waiting"}[state]};
                 }};
}

}  // namespace sonde::analysis
