// Finds the file in which a process named its generated code: its own, or the copy that the recorder kept. A process id
// is used again and again, so a file of the right name may be that of an earlier or a later process.
#pragma once
#include "store/file_search.h"

namespace sonde::store {

// A path, which is empty if the process wrote no map. A missing jitdump is an error.
Result<std::string> find_jit_file(const FileSearch& files, const RecordedJitFile& recorded);

// As the process is now, without a copy id. Empty if there is none.
std::optional<RecordedRuntime> describe_running(int32_t pid);

// Allows for the coarse clock by which files are stamped. Both times are as in base/wall_time.h.
bool was_written_before(uint64_t modified, uint64_t born);

}  // namespace sonde::store
