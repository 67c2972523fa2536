// The unwind rules that runtimes give for their generated code, in jitdump files.
#pragma once
#include <mutex>

#include <absl/container/btree_map.h>

#include "base/file.h"
#include "image/unwind/jit_unwind_table.h"
#include "image/unwind/stack_walker.h"
#include "resolve/generated_code.h"

namespace sonde::resolve {

// For a recording that has ended, whose dumps are whole. Safe across threads.
class RecordedJitRules {
 public:
  image::MappedCode find(const GeneratedCode::Location& place) const;

 private:
  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<const image::JitFunction*, std::unique_ptr<image::JitUnwindTable>> tables_;
};

// For dumps that are still being written. It knows only the latest function at each address, and only once the runtime
// has flushed its record.
class LiveJitRules {
 public:
  // As for Machine: these on one thread, and between them `find` on any number.
  void note_mapping(const perfdata::MmapRecord& mmap);
  void note_exit(int32_t pid);
  void read_new_records();

  std::optional<image::MappedCode> find(int32_t pid, RuntimeAddress address) const;

 private:
  struct Code {
    RuntimeAddress start;
    const image::JitUnwindTable* table;
  };
  struct Dump {
    UniqueFd fd;
    uint64_t seen_size = 0;
    uint64_t next_record = 0;
    bool has_exited = false;
    bool is_finished = false;
    absl::btree_map<RuntimeAddress, Code> code;  // By end.
  };

  void read_new_records(Dump& dump);

  absl::flat_hash_map<int32_t, Dump> dumps_;
  std::vector<std::unique_ptr<image::JitUnwindTable>> tables_;  // Never dropped, as walkers cache their rules.
};

}  // namespace sonde::resolve
