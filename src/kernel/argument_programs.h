// The code of ArgumentCopier's programs, each for a raw tracepoint.
#pragma once
#include <optional>

#include "kernel/argument_copier.h"
#include "kernel/bpf_assembler.h"

namespace sonde::kernel {

// A call that has copies left to make.
struct UnfinishedCopies {
  std::array<uint64_t, 6> arguments;
  uint64_t slots;  // A bit for each of its CallCopies.
  CopyHeader header;
};

struct CopyWorkspace {
  UnfinishedCopies call;
  std::array<char, 4096> bytes;  // PATH_MAX.
};

struct PidNamespace {
  uint64_t device = 0;  // As the kernel numbers it.
  uint64_t inode = 0;
};

// Descriptors of maps.
struct CopierMaps {
  int copies = -1;      // CallCopies, by the call's number.
  int workspaces = -1;  // For each CPU, a CopyWorkspace for entries and one for exits.
  int unfinished = -1;  // UnfinishedCopies, by the address of the task.
  int outputs = -1;
  int followed = -1;  // Its keys are the ids of the first processes, and the addresses of the tasks that they started.
  std::optional<PidNamespace> pid_namespace;  // Of those ids, unless it is the machine's own.
};

std::vector<bpf_insn> copier_entry_program(const CopierMaps& maps);
std::vector<bpf_insn> copier_exit_program(const CopierMaps& maps);
std::vector<bpf_insn> copier_fork_program(const CopierMaps& maps);
std::vector<bpf_insn> copier_task_end_program(const CopierMaps& maps);

}  // namespace sonde::kernel
