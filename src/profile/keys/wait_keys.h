// The sort keys for a recording made with --off-cpu.
#pragma once
#include "profile/keys/sort_key.h"

namespace sonde::profile {

// What ended a wait: the thread and its stack, from the innermost frame outwards.
Result<SortKey> make_waker_key(resolve::Recording& recording);
// Whether the thread ran, waited, or could have run but had no CPU.
Result<SortKey> make_state_key(resolve::Recording& recording);
// The futex that a thread waited on, as a mutex, condition or semaphore holds one: by its variable, or else its
// address.
Result<SortKey> make_lock_key(resolve::Recording& recording);

}  // namespace sonde::profile
