// What this user can profile on this machine, and what would allow the rest. Finding out changes nothing.
#pragma once
#include <string>
#include <vector>

#include "base/output.h"
#include "kernel/kernel.h"

namespace sonde::kernel {
class LoadedBpf;
}

namespace sonde::features {

enum class Topic {
  container,
  own_programs,
  kernel_code,
  whole_machine,
  other_users,
  counters,
  precise_samples,
  branch_records,
  kernel_addresses,
  kernel_instructions,
  tracefs,
  tracepoint_fields,
  uprobes,
  kprobes,
  bpf_programs,
  kernel_types,
  whole_stacks,
  locked_memory,
  open_files,
  sample_rate,
};

struct Finding {
  enum class State { ok, limited, no };

  Topic topic;
  State state = State::ok;
  std::string text;     // What works, or why it does not.
  std::string command;  // That would fix it, ready to paste.
  std::string advice;   // Where no command here can.
};

// In the order of the topics. Those that the machine gives no meaning, such as branch records without counters, are
// left out.
std::vector<Finding> diagnose(kernel::Kernel& kernel, const kernel::LoadedBpf& bpf);

void print_diagnosis(Output& out, kernel::Kernel& kernel, const std::vector<Finding>& findings);

}  // namespace sonde::features
