#include "capture/stacks/walked_programs.h"

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/bpf/stack_copier_types.h"

namespace sonde::capture {
namespace {

std::optional<ProgramKey> program_key_of(kernel::Kernel& kernel, int32_t pid) {
  constexpr size_t start_code_field = 26, first_field_after_name = 3;
  const std::string status = kernel.read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = split_list(std::string_view(status).substr(status.rfind(')') + 1), ' ');
  constexpr size_t first = start_code_field - first_field_after_name;
  if (fields.size() < first + 3) return std::nullopt;
  const auto number = [&](size_t index) { return parse_unsigned(fields[first + index]).value_or(0); };
  return ProgramKey{number(0), number(1), number(2)};
}

}  // namespace

void WalkedPrograms::add(kernel::BpfObject& copier, int32_t pid, runtimes::FollowedProcess& process) {
  const std::optional<FrameWalk> walk = process.walk();
  const std::optional<ProgramKey> key = walk ? program_key_of(kernel_, pid) : std::nullopt;
  if (!key) return;
  const std::lock_guard lock(mutex_);
  const WalkedProgram program{++last_number_, *walk};
  constexpr uint64_t programs_between_sweeps = 1024;
  if (program.number % programs_between_sweeps == 0)
    absl::erase_if(by_number_, [](const auto& entry) { return entry.second.expired(); });
  by_number_[program.number] = process.loaded();
  std::ignore = copier.update("sonde_walks", kernel::value_bytes(*key), kernel::value_bytes(program));  // It evicts.
}

image::ScriptStack WalkedPrograms::name_frames(uint64_t program, int32_t pid, uint64_t time,
                                               const runtimes::CopiedFrames& copied) {
  std::shared_ptr<const runtimes::LoadedRuntime> loaded;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = by_number_.find(program); found != by_number_.end()) loaded = found->second.lock();
  }
  const auto process = table_.find_or_add(pid, time, loaded);
  return process ? process->name_frames(copied) : image::ScriptStack();
}

}  // namespace sonde::capture
