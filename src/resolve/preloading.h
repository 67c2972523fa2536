// Names a few of a recording's first frames on a thread of its own. Reading a file's symbols and debug info is the work
// of one thread, which so overlaps with the pass and with the kernel's symbols, and does not follow them.
#pragma once
#include <thread>

#include "resolve/recording.h"

namespace sonde::resolve {

inline constexpr size_t blocks_to_preload = 32;  // At most, from all over the batch.

// The machine has learnt the batch. The frame table keeps the answers, and the thread ends early when it is destroyed.
Result<std::jthread> start_preloading(const perfdata::Batch& batch, Pass::Preload wanted, Recording& recording);

}  // namespace sonde::resolve
