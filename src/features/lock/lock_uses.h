// How often each of the kernel's locks was taken and waited for, from the events of lockdep or those of contention.
#pragma once
#include "features/lock/lock_waits.h"

namespace sonde::features {

struct LockUse : LockRow {
  uint64_t acquired = 0;  // Without lockdep, only the times that it was waited for are known.
};

struct LockUses {
  std::vector<LockUse> by_lock, by_thread;  // By `id`. A lock without a symbol has no name.
};

Result<LockUses> find_lock_uses(resolve::Recording& recording, Notes& notes);

}  // namespace sonde::features
