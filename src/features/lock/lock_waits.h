// Waits for the kernel's locks, from the tracepoints at their beginnings and ends.
#pragma once
#include "resolve/recording.h"

namespace sonde::features {

// For the flags of lock:contention_begin: "spinlock", "rwsem:R" and so on.
std::string_view lock_type_name(uint32_t flags);
// The flags that a name stands for; "rwsem" stands for two. Empty for an unknown name.
std::vector<uint32_t> lock_types_named(std::string_view name);

struct LockQuery {
  enum class By { caller, thread, address, cgroup } by = By::caller;
  // A thread's row has the waits that it ended by waking the waiter. A wait that only spun has no known owner.
  bool blames_owners = false;
  size_t skipped_frames = 0;
  size_t max_stack = 8;
  bool kernel_only = false;  // Stacks end where they leave the kernel.
  // An empty list lets all through.
  std::vector<uint32_t> types;
  std::vector<std::string> locks;      // Symbols, or addresses in hexadecimal.
  std::vector<std::string> functions;  // Parts of names, one of which the stack must hold.
  std::vector<std::string> cgroups;    // Paths, with or without the first slash.
  std::vector<int> cpus, pids, tids;
};

struct LockRow {
  std::string name;  // The caller, the thread's name, the lock's symbol, or the cgroup.
  uint64_t id = 0;   // The thread's id, or the lock's address.
  uint32_t type = 0;
  uint64_t count = 0;
  uint64_t total = 0, longest = 0, shortest = UINT64_MAX;
  std::vector<std::string> stack;  // From the caller outwards.
};

struct LockWaits {
  std::vector<LockRow> rows;              // In the order in which they first waited.
  uint64_t unfinished = 0;                // Counted, but with no time: the recording lacks their end.
  const Error* kernel_problem = nullptr;  // Why callers have no names.
};

Result<LockWaits> find_lock_waits(resolve::Recording& recording, const LockQuery& query, Notes& notes);

}  // namespace sonde::features
