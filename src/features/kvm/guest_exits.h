// Why virtual CPUs left their guests, and how long the host took to let them back in.
#pragma once
#include "profile/tracepoint_pass.h"

namespace sonde::features {

struct ExitQuery {
  enum class Kind { vmexit, mmio, ioport } kind = Kind::vmexit;
  std::optional<uint32_t> vcpu;
  std::optional<int32_t> pid;
};

struct ExitRow {
  std::string name;  // Printable.
  uint64_t count = 0, total = 0, longest = 0, shortest = UINT64_MAX;
};

std::vector<std::string> guest_exit_tracepoints();

// The function gives the exits that the pass has met since it was last called. Both arguments must outlive it.
using TakeExits = std::function<std::vector<ExitRow>()>;
Result<TakeExits> listen_for_exits(profile::TracepointPass& pass, const ExitQuery& query);

}  // namespace sonde::features
