// The lines of `kallsyms`.
#pragma once
#include "base/notes.h"
#include "base/output.h"
#include "kernel/symbols.h"

namespace sonde::features {

// Each of `wanted` is a name or an address.
void print_kernel_symbols(Output& out, kernel::Kernel& kernel, std::span<const kernel::ListedSymbol> symbols,
                          std::span<const std::string_view> wanted, Notes& notes);

}  // namespace sonde::features
