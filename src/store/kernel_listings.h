// Lists of the kernel's symbols, by way of the index. The kernel takes longer to print one than most reports take.
#pragma once
#include "image/kallsyms.h"
#include "kernel/kernel.h"
#include "store/index_cache.h"

namespace sonde::store {

constexpr const char* kernel_symbols_remedy =
    "give its vmlinux with -k, or a copy of that machine's /proc/kallsyms with --kallsyms";

using KernelListing = Result<std::shared_ptr<const image::Kallsyms>>;

KernelListing read_listing_file(const std::string& path, const IndexCache& indexes);
// With `indexes` it may lack BPF programs and trampolines, which come and go.
KernelListing read_live_listing(kernel::Kernel& running, const IndexCache* indexes);

}  // namespace sonde::store
