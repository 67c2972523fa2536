// Finds targets and their sources, and keeps them for the length of a command.
#pragma once
#include "probe/code/machine_code.h"
#include "store/kernel_search.h"
#include "store/source_files.h"

namespace sonde::probe {

struct TargetName {
  TargetKind kind = TargetKind::kernel;
  std::string name;  // As typed: a path, a module, or a program in PATH.

  auto operator<=>(const TargetName&) const = default;
};

struct Settings {
  store::SearchOptions search;
  std::string source_folder;
  size_t max_probes = 128;
  bool inlines = true;
  bool uretprobe = false;                 // Whatever it may do to the program.
  std::optional<uint32_t> namespace_pid;  // Paths are as this process sees them.
  // A vmlinux is hundreds of megabytes, so it is downloaded only for what symbols cannot do.
  bool download_kernel = false;
  bool download_others = true;
};

class Workspace {
 public:
  Workspace(const Settings& settings, kernel::Kernel& running, Notes& notes);

  const Settings& settings() const { return settings_; }
  kernel::Kernel& running() const { return running_; }
  Notes& notes() const { return notes_; }

  Result<Target*> open(const TargetName& name);
  MachineCode& code_of(Target& program);
  // The loaded modules that have such a function.
  std::vector<std::string> modules_with(const NamePattern& function);
  Result<const store::SourceFile*> source(Target& target, const SourceName& name);

 private:
  Result<TargetParts> find_kernel();
  Result<TargetParts> find_module(const std::string& typed);
  Result<TargetParts> find_program(const std::string& typed);
  std::shared_ptr<store::FileSearch> files_of(const TargetParts& parts) const;
  void find_debug_info(TargetParts& parts, const BuildId& id, const std::string& path, bool may_download);
  Result<> add_symbols(TargetParts& parts);
  const std::string& kallsyms();

  Settings settings_;
  kernel::Kernel& running_;
  Notes& notes_;
  std::shared_ptr<store::FileSearch> files_;
  store::KernelSearch kernels_;
  store::SourceFiles sources_;
  WorkerPool pool_;
  Lazy<std::string> kallsyms_;
  std::map<TargetName, std::unique_ptr<Target>> targets_;
  std::map<const Target*, MachineCode> code_;
};

}  // namespace sonde::probe
