// Finds the image that a recording's mapping stood for. A file with another build id is never used.
#pragma once
#include <memory>
#include <span>
#include <string>

#include "base/file.h"
#include "base/notes.h"
#include "base/result.h"
#include "image/image.h"
#include "store/index_cache.h"

namespace sonde {
class Bundle;
}
namespace sonde::kernel {
class Kernel;
}

namespace sonde::store {

struct SearchOptions {
  std::string symfs;                      // --symfs: the folder that stands for the recorded machine's root.
  std::string vmlinux;                    // -k
  std::string kallsyms;                   // --kallsyms
  std::string buildid_dir;                // --buildid-dir. If empty, PERF_BUILDID_DIR or ~/.debug.
  bool trusts_any_owner = false;          // -f: for the files in which runtimes name their code.
  std::shared_ptr<const Bundle> archive;  // The files that came with the recording. They stand in for --symfs.
  bool is_recorded_here = false;          // The recording has this machine's name.
  bool is_recorded_elsewhere = false;     // It has another's.
  uint64_t recorded_until = 0;            // When its file was last written, or 0. See base/wall_time.h.
  bool ignores_vmlinux = false;           // --ignore-vmlinux: none is looked for.
  std::string guest_kallsyms, guest_vmlinux, guest_mount;
  IndexCache indexes{};  // Its copies share what one run may add.
};

// What a recording says of its machine's kernel. Any of it may be missing.
struct RecordedKernel {
  BuildId build_id;
  std::string release;
  std::string anchor_symbol;  // With its address at run time, which shows where the kernel was placed.
  RuntimeAddress anchor_address{};
};

struct RecordedFile {
  std::string path;  // Or "[vdso]".
  BuildId build_id;  // Empty if the recording has none, as is the next.
  BuildId fingerprint;
  uint64_t inode = 0;
  int32_t pid = 0;               // Of a process that mapped it.
  bool is_foreign = false;       // It was a container's.
  bool shares_build_id = false;  // Another program in the recording has the same.
  FileOffset embedded_at{};      // Where it starts inside the file of that path.
};

struct RecordedModule {
  std::string name;  // Such as "[ext4]".
  RecordedFile file;
  RuntimeAddress start{};
};

// One holder of a process id. The first four are as in perfdata::RuntimeNote, and unset if the recording has none.
struct RecordedRuntime {
  int32_t own_pid = 0;
  bool is_foreign = false;
  uint64_t born = 0;
  BuildId copy_id;
  bool has_ended = false;
  bool is_superseded = false;  // A later holder of its id generated code too.
};

struct RecordedJitFile {
  int32_t pid = 0;
  std::string path;
  BuildId listed_as;  // The id of a copy, if the recording lists one among its build ids.
  RecordedRuntime runtime;

  BuildId kept_as() const;  // What id a copy would have.
};

// Safe across threads. Each call opens anew, so callers keep what they get. An error says why the code will have no
// names, and how to get them.
class ImageStore {
 public:
  using Found = Result<std::shared_ptr<const image::Image>>;

  // `notes` must outlive the images too, and the store any reading of the kernel's code.
  // `running` is the real kernel unless a test has another.
  ImageStore(const SearchOptions& options, Notes& notes, kernel::Kernel* running = nullptr);
  ~ImageStore();

  Found open_file(const RecordedFile& file);
  FileOffset find_embedded(const std::string& path, FileOffset mapped);  // As image::find_embedded_elf.
  Found open_kernel(const RecordedKernel& kernel);
  Found open_module(const RecordedKernel& kernel, const RecordedModule& module);
  // As open_file, but one without a build id is not taken for ours if the recording is of another kernel.
  Found open_vdso(const RecordedKernel& kernel, const RecordedFile& file);
  Found open_perf_map(const RecordedJitFile& map);   // Null if the process wrote none.
  Found open_jit_dump(const RecordedJitFile& dump);  // An image::JitDump.
  // Either of the two, of a process that runs. Invalid if it has written none yet.
  Result<UniqueFd> open_growing_jit_file(const RecordedJitFile& file);
  // For a recorder, which holds the very file that runs. The descriptor may be closed afterwards.
  Found open_descriptor(int fd, const RecordedFile& file);

  Notes& notes() const;
  const SearchOptions& options() const;

  // Starts reading the kernel's symbols on another thread, as the kernel takes 70 ms to print them. Call at most once.
  void prefetch_kernel(const RecordedKernel& kernel);

 private:
  class State;
  std::unique_ptr<State> state_;
};

// The one note for the stripped files that matter to a profile: which they are, and how to get their symbols.
Error explain_stripped_files(std::span<const std::string> recorded_paths);

}  // namespace sonde::store
