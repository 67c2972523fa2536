// Finds the files in which a process named its generated code: a kept copy, the file itself, or a live container's.
#pragma once
#include "image/jit_dump.h"
#include "kernel/kernel.h"
#include "store/file_search.h"

namespace sonde::store {

// Null if the process wrote none.
ImageStore::Found find_perf_map(const FileSearch& files, kernel::Kernel& running, const RecordedJitFile& map);

Result<std::shared_ptr<const image::JitDump>> find_jit_dump(const FileSearch& files, const RecordedJitFile& dump);

}  // namespace sonde::store
