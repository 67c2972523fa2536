// What a sample of a traced branch has no field for. It travels as that sample's raw data.
#pragma once
#include <optional>
#include <string>

#include "perfdata/sample.h"

namespace sonde::itrace {

// The values are those that scripts and filters get from perf.
namespace branch_flag {
enum : uint32_t {
  branch = 1 << 0,
  call = 1 << 1,
  back = 1 << 2,  // A return.
  conditional = 1 << 3,
  syscall = 1 << 4,
  async = 1 << 5,
  interrupt = 1 << 6,
  trace_begin = 1 << 8,
  trace_end = 1 << 9,
};
}

// Whether each sample is one taken branch, from its ip to its addr.
bool samples_every_branch(const perfdata::Attr& attr);

struct BranchNote {
  static constexpr uint32_t magic = 0x68637262;

  static std::optional<BranchNote> of(const perfdata::Sample& sample);
  std::string flags_text() const;  // Such as "call" or "tr end  syscall".

  uint32_t mark = magic;
  uint32_t flags = 0;
  uint32_t depth = 0;  // Of calls, outside the function that is entered or left.
};

}  // namespace sonde::itrace
