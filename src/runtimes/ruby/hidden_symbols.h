// From 3.3 Ruby exports neither its VM nor its evaluator, and distributions strip the other symbols. Both are then
// found in the x86-64 code of short functions that it does export.
#pragma once
#include "runtimes/runtime_binary.h"

namespace sonde::runtimes::ruby {

ByteSpan bytes_of(const RuntimeBinary& binary, std::string_view exported_symbol);  // Empty if there is none.

std::optional<LinkAddress> find_vm_pointer(const RuntimeBinary& binary);
std::optional<image::CodeRange> find_evaluator(const RuntimeBinary& binary);

}  // namespace sonde::runtimes::ruby
