#include "features/lock/lock_uses.h"

#include "base/text.h"
#include "profile/tracepoint_pass.h"

namespace sonde::features {
namespace {

// The first field of each hit is the lock's address, and the second its name.
class LockUseFinder {
 public:
  using Hit = profile::TracepointHit;

  explicit LockUseFinder(const resolve::Recording& recording) : recording_(recording) {}

  bool listen(profile::TracepointPass& pass) {
    pass.on_loss([this] { waiting_.clear(); });
    const auto wait = std::bind_front(&LockUseFinder::begin_wait, this);
    // A kernel with lockdep has both sets of events for one wait.
    if (!pass.on("lock:lock_acquired", "lockdep_addr,name", [this](const Hit& hit) { acquire(hit, true); })) {
      return pass.on("lock:contention_begin", "lock_addr,name?", wait) &&
             pass.on("lock:contention_end", "lock_addr,name?", [this](const Hit& hit) { acquire(hit, false); });
    }
    pass.on("lock:lock_contended", "lockdep_addr,name", wait);
    pass.on("lock:lock_acquire", "lockdep_addr,name,flags", [this](const Hit& hit) {
      // No lock_acquired follows a successful try, nor the taking of what is only read, such as an RCU section.
      if (hit.number(2) == 0) return;
      acquire(hit, true);
      counted_.insert(waiter(hit));
    });
    return true;
  }

  LockUses finish() {
    LockUses uses;
    for (auto& [tid, use] : threads_) use.name = printable(*recording_.machine().last_name(static_cast<int32_t>(tid)));
    for (auto [from, into] : {std::pair(&locks_, &uses.by_lock), std::pair(&threads_, &uses.by_thread)}) {
      for (auto& [id, use] : *from) {
        use.id = id;
        into->push_back(std::move(use));
      }
    }
    return uses;
  }

 private:
  using Waiter = std::pair<int64_t, uint64_t>;

  // Each CPU has an idle thread, and all have the id 0.
  static Waiter waiter(const Hit& hit) { return {hit.sample.tid ?: ~int64_t{hit.sample.cpu} - 1, hit.number(0)}; }

  std::array<LockUse*, 2> uses_of(const Hit& hit) {
    const auto [lock, is_new] = locks_.try_emplace(hit.number(0));
    if (is_new && hit.has(1)) lock->second.name = printable(hit.text(1));
    if (is_new && !hit.has(1)) {
      const resolve::Function* symbol = recording_.frames().function(hit.kernel_frame(hit.number(0)));
      if (symbol && symbol->has_name()) lock->second.name = symbol->name();
    }
    return {&lock->second, &threads_[hit.sample.tid]};
  }

  void begin_wait(const Hit& hit) {
    // A mutex begins twice, spinning and then sleeping. It is one wait.
    if (!waiting_.try_emplace(waiter(hit), hit.sample.time).second) return;
    for (LockUse* use : uses_of(hit)) ++use->count;
  }

  void acquire(const Hit& hit, bool counts_without_wait) {
    const auto wait = waiting_.extract(waiter(hit));
    if (!wait && !counts_without_wait) return;
    const bool is_counted = counted_.erase(waiter(hit)) > 0 && hit.fields.size() == 2;
    for (LockUse* use : uses_of(hit)) {
      use->acquired += !is_counted;
      if (!wait) continue;
      const uint64_t length = hit.sample.time - std::min(hit.sample.time, wait.mapped());
      use->total += length;
      use->longest = std::max(use->longest, length);
      use->shortest = std::min(use->shortest, length);
    }
  }

  const resolve::Recording& recording_;
  std::map<uint64_t, LockUse> locks_, threads_;
  absl::flat_hash_map<Waiter, uint64_t> waiting_;
  absl::flat_hash_set<Waiter> counted_;  // By their lock_acquire, so that a reader's lock_acquired adds nothing.
};

}  // namespace

Result<LockUses> find_lock_uses(resolve::Recording& recording, Notes& notes) {
  profile::TracepointPass pass(recording, notes);
  LockUseFinder finder(recording);
  if (!finder.listen(pass)) {
    return fail("cannot find locks in " + printable(recording.metadata().path),
                "it has neither lockdep's events nor those of contention", "record with 'sonde lock record'");
  }
  SONDE_TRY(pass.run());
  return finder.finish();
}

}  // namespace sonde::features
