// Whether the call before a return address is one that leads to a given function. x86 only.
#pragma once
#include "image/unwind/stack_walker.h"

namespace sonde::image {

enum class CallEvidence : uint8_t {
  leads_there,      // Directly, or through a function that jumps there.
  leaves_file,      // Through the PLT, and the function is in another file.
  unknown,          // It is an indirect call, or the code has no table.
  leads_elsewhere,  // As far as can be seen.
};

// `callee` is any instruction of the function.
CallEvidence check_call(const MappedCode& return_address, const MappedCode& callee);

}  // namespace sonde::image
