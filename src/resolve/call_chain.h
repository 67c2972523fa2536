// The addresses of a sample's call chain, without the markers between them.
#pragma once
#include "base/address.h"
#include "perfdata/sample.h"

namespace sonde::resolve {

inline perfdata::CpuMode mode_after(uint64_t marker) {
  using perfdata::CpuMode;
  switch (marker) {
    case perfdata::chain_marker::kernel:
      return CpuMode::kernel;
    case perfdata::chain_marker::user:
      return CpuMode::user;
    case perfdata::chain_marker::hypervisor:
      return CpuMode::hypervisor;
    case perfdata::chain_marker::guest:
    case perfdata::chain_marker::guest_kernel:
      return CpuMode::guest_kernel;
    case perfdata::chain_marker::guest_user:
      return CpuMode::guest_user;
    default:
      return CpuMode::unknown;
  }
}

// Calls `visit(address, mode, is_return)` for at most `most` of them, the innermost first.
template <typename Visit>
void for_each_chain_address(perfdata::Packed<uint64_t> chain, size_t most, Visit visit) {
  perfdata::CpuMode mode = perfdata::CpuMode::user;
  bool is_return = false;
  for (size_t i = 0; i < chain.size() && most > 0; ++i) {
    const uint64_t entry = chain[i];
    if (entry >= perfdata::chain_marker::lowest) [[unlikely]] {
      mode = mode_after(entry);
      is_return = false;
      if (mode == perfdata::CpuMode::unknown) return;  // Not a marker, but rubbish that a stray frame pointer led to.
      continue;
    }
    visit(RuntimeAddress{entry}, mode, std::exchange(is_return, true));
    --most;
  }
}

}  // namespace sonde::resolve
