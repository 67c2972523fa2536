// The recorded machine: its threads, processes and kernel, at any moment of the recording.
// Records are applied on one thread. Between those times, any number of threads may ask.
#pragma once
#include <deque>

#include <absl/container/flat_hash_map.h>

#include "base/tables/string_pool.h"
#include "image/unwind/registers.h"
#include "image/unwind/stack_copy.h"
#include "perfdata/extension_record.h"
#include "perfdata/metadata.h"
#include "resolve/address_space.h"
#include "resolve/dso_table.h"
#include "resolve/unwinding/jit_rules.h"

namespace sonde::runtimes {
class ProcessTable;
}

namespace sonde::resolve {

// A thread as it was during a stretch of time in which neither it nor its maps changed.
struct Thread {
  int32_t pid = perfdata::no_task;
  int32_t tid = perfdata::no_task;
  const std::string* name = nullptr;  // Equal names have equal pointers. ":TID" if it has none yet.
  bool is_named = false;
  const AddressSpace* space = nullptr;  // Null for a process that no record describes.
  uint32_t space_version = 0;
  uint32_t kernel_version = 0;
  Moment begin;
  Moment end;
};

// A thread as it was last seen.
struct Task {
  int32_t pid = 0;
  int32_t tid = 0;
  int32_t parent_tid = perfdata::no_task;
  const std::string* name = nullptr;
  const AddressSpace* space = nullptr;
};

// What a live run has, and a file does not.
struct LiveSources {
  DsoTable::KeptFile kept_file;
  std::function<std::shared_ptr<const image::DeepStack>(const perfdata::Sample&, const perfdata::Attr&)> deep_stack;
  // What later copies of a thread's stack can leave out, which may be nothing. These two are safe across threads.
  std::function<void(int32_t tid, const image::UnreadRange&)> skip;
  const runtimes::ProcessTable* runtimes = nullptr;
};

class Machine {
 public:
  explicit Machine(store::ImageStore& store) : dsos_(store), generated_code_(dsos_, store) {}

  // Only a file's header can give the kernel the name of its vmlinux, as in perf.
  void learn(const perfdata::Features& features, bool are_from_header = false);
  // For a machine that is being recorded: its files are those that the recorder keeps, and its jitdump files still
  // grow.
  void follow_live(LiveSources sources);
  void apply(const perfdata::Batch& batch, const perfdata::EventTable& events);
  void apply(const perfdata::SideBand& record, Moment moment);
  // For a live machine: reads what its runtimes have added to their maps and dumps.
  void read_new_names();
  // For a live machine, which would otherwise grow with every process. Drops the threads that exited before `moment`,
  // and the processes that have none left. Nothing may be asked about them afterwards. Dsos and frames stay valid.
  void forget_dead(Moment moment);
  // Drops the Dsos of user code that no process maps and that are not in `wanted`. No frame may refer to them. Returns
  // the descriptors, from `kept_file`, that the others use.
  absl::flat_hash_set<int> forget_unused_files(absl::flat_hash_set<const Dso*> wanted);
  // Goes up with each record applied, after which a Thread may be out of date.
  uint64_t revision() const { return revision_; }

  Thread thread_at(int32_t pid, int32_t tid, Moment moment) const;
  // Empty if stacks cannot be unwound for its kind of CPU.
  const LiveSources& live_sources() const { return live_sources_; }
  std::optional<image::UnwindCpu> unwind_cpu() const { return unwind_cpu_; }
  // Whether a precise sample has the registers of its own instruction. Otherwise they are those of the later interrupt.
  bool has_precise_registers() const { return has_precise_registers_; }
  const AddressSpace& kernel() const { return kernel_; }
  const DsoTable& dsos() const { return dsos_; }
  // That of the first process with frames of this language, which shows whose files the scripts are. May be null.
  const Dso* program_that_ran(const Dso& script) const;
  const GeneratedCode& generated_code() const { return generated_code_; }
  // The unwind rules for an address of a process that no binary is mapped at. Empty if no runtime speaks of it.
  std::optional<image::MappedCode> generated_rules(int32_t pid, const Mapping* mapping, RuntimeAddress address,
                                                   uint64_t time) const;

  // How many of the profiled threads were running, by their SWITCH records. At least 1.
  uint32_t parallelism_at(Moment moment) const;

  const std::string* first_name(int32_t tid) const;
  const std::string* last_name(int32_t tid) const;
  // The words of a process's command line, with spaces between. Equal ones have equal pointers. Null if not recorded.
  const std::string* command_line(int32_t pid, Moment moment) const;
  bool has_command_lines() const { return !commands_.empty(); }
  std::vector<Task> tasks() const;
  const std::string* cgroup_path(uint64_t id) const;                                    // Null if unknown.
  perfdata::NamespacesRecord::Link cgroup_namespace(int32_t tid, Moment moment) const;  // Zeros if unknown.

 private:
  struct ThreadChange {
    Moment moment;
    int32_t pid;
    int32_t parent_tid;
    const std::string* name;  // Null while it has none.
  };
  struct Process {
    Moment moment;
    AddressSpace* space;
    const Dso* program = nullptr;  // The first file mapped since its exec.
    Moment executed;
  };
  struct CommandChange {
    Moment moment;
    const std::string* text;
  };
  struct NamespaceChange {
    Moment moment;
    perfdata::NamespacesRecord::Link cgroup;
  };
  struct OwnedSpace {
    std::unique_ptr<AddressSpace> space;
    uint32_t users = 1;  // Its process, and the children that look through to it.
  };
  struct Exit {
    Moment moment;
    int32_t pid;
    int32_t tid;
  };

  void add(const perfdata::MmapRecord& mmap, Moment moment);
  void add(const perfdata::CommRecord& comm, Moment moment);
  void add(const perfdata::TaskRecord& task, Moment moment);
  void add(const perfdata::KsymbolRecord& symbol, Moment moment);
  void add(const perfdata::CgroupRecord& cgroup, Moment moment);
  void add(const perfdata::NamespacesRecord& spaces, Moment moment);
  void add(const perfdata::SwitchRecord& change, Moment moment);
  void add(const perfdata::CommandLineRecord& line, Moment moment);
  void change_command(int32_t pid, const std::string* text, Moment moment);
  void change_running(int change, Moment moment);
  void add_kernel_mapping(const perfdata::MmapRecord& mmap, Moment moment);

  Process& process(int32_t pid);
  AddressSpace* make_space(const AddressSpace* parent, Moment forked);
  void release_space(const AddressSpace* space);
  void forget_process(int32_t pid);
  ThreadChange latest(int32_t pid, int32_t tid) const;
  void change_thread(int32_t tid, ThreadChange change, Moment moment);
  const std::string* name_or_number(const std::string* name, int32_t tid) const;

  DsoTable dsos_;
  GeneratedCode generated_code_;
  RecordedJitRules recorded_jit_rules_;
  std::optional<LiveJitRules> live_jit_rules_;
  LiveSources live_sources_;
  std::optional<image::UnwindCpu> unwind_cpu_ = image::host_cpu;
  bool has_precise_registers_ = false;
  uint32_t next_version_ = 1;
  uint64_t revision_ = 0;
  AddressSpace kernel_{next_version_++, nullptr, {}};
  absl::flat_hash_map<const AddressSpace*, OwnedSpace> spaces_;
  absl::flat_hash_map<int32_t, std::vector<Process>> processes_;  // Each holder of a pid, in turn.
  absl::flat_hash_map<int32_t, std::vector<ThreadChange>> threads_;
  absl::flat_hash_map<int32_t, std::vector<CommandChange>> commands_;
  absl::flat_hash_map<int32_t, std::vector<NamespaceChange>> namespaces_;  // By thread.
  absl::flat_hash_map<const Dso*, const Dso*> script_programs_;
  std::deque<Exit> exits_;  // Not yet forgotten.
  absl::flat_hash_map<uint64_t, const std::string*> cgroups_;
  std::vector<std::pair<Moment, int32_t>> running_{{{}, 1}};  // The first thread is not switched in.
  uint32_t cpu_count_ = INT32_MAX;
  mutable StringPool names_;
};

}  // namespace sonde::resolve
