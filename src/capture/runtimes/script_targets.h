// The language runtimes in the running processes that a command names.
#pragma once
#include "capture/targets/target.h"
#include "runtimes/process_table.h"

namespace sonde::capture {

struct MappedRuntime {
  int pid = 0;
  runtimes::RecognizedBinary file;
  uint64_t start = 0;
  FileOffset offset{};
};

// Of the first few processes.
std::vector<MappedRuntime> find_mapped_runtimes(kernel::Kernel& kernel, const Target& target);

}  // namespace sonde::capture
