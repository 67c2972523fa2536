// The tracepoints syscalls:sys_enter_NAME, whose fields are the arguments of a system call.
#pragma once
#include "features/trace/traced_call.h"
#include "tracepoints/formats.h"

namespace sonde::features {

// The calls that an event's name or pattern stands for. None unless it is such a tracepoint.
tracepoints::SyscallSet calls_entered_by(std::string_view event, const tracepoints::SyscallTable& table);

class CallEvent {
 public:
  // Empty for another tracepoint, and for one whose fields are not the arguments that the table knows.
  static std::optional<CallEvent> of(const tracepoints::Tracepoint& tracepoint, const tracepoints::SyscallTable& table);

  bool read(ByteSpan raw, TracedCall& call) const;  // False if the sample is too short.

 private:
  struct Argument {
    const tracepoints::Field* value = nullptr;
    const tracepoints::Field* text = nullptr;  // What it points to, which newer kernels add.
  };

  const tracepoints::Syscall* syscall_ = nullptr;
  size_t slot_ = 0;
  std::vector<Argument> arguments_;
};

}  // namespace sonde::features
