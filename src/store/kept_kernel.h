// Keeps the running kernel in the build-id cache, so that it can be annotated after a reboot or without root.
#pragma once
#include "kernel/kernel.h"
#include "store/build_id_cache.h"

namespace sonde::store {

// Copies its code, as patched at boot, from `core`: /proc/kcore, or a copy with a "kallsyms" beside it. The cache gets
// an ELF file with those symbols, which stands in for a vmlinux when instructions are wanted.
Result<> keep_kernel_code(kernel::Kernel& running, const std::string& core, const BuildIdCache& cache);

// Fails if the file is of another build than the one that runs.
Result<> keep_vmlinux(kernel::Kernel& running, const std::string& path, const BuildIdCache& cache);

}  // namespace sonde::store
