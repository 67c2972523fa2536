// Which of the recorded processes have a runtime in them, and the functions that those have run. Safe across threads.
#pragma once
#include <deque>
#include <set>

#include "runtimes/followed_process.h"

namespace sonde::runtimes {

std::span<const RuntimeKind* const> runtime_kinds();

struct RecognizedBinary {
  const RuntimeKind* kind = nullptr;
  std::shared_ptr<const RuntimeBinary> binary;
};
// Its kind is null if the file holds no runtime. `path` is as the process knows it.
RecognizedBinary recognize_binary(int fd, const std::string& path);

class ProcessTable {
 public:
  using Process = std::shared_ptr<FollowedProcess>;

  explicit ProcessTable(FollowedProcess::OpenMemory open_memory = ProcessMemory::open);

  // Changes may come out of order, as each CPU reports its own. Returns the process, unless that was known or is over.
  Process note_mapping(int32_t pid, uint64_t time, const RecognizedBinary& file, uint64_t start, FileOffset offset);
  void note_fork(int32_t parent, int32_t child, uint64_t time);
  void note_exec(int32_t pid, uint64_t time);
  void forget(int32_t pid);
  std::vector<int32_t> pids() const;

  bool is_empty() const { return is_empty_; }  // No runtime has ever been seen.
  Process find_jit(int32_t pid, uint64_t time) const { return is_empty_ ? nullptr : find(pid, time, false); }
  Process find_interpreter(int32_t pid, uint64_t time) const { return is_empty_ ? nullptr : find(pid, time, true); }
  // The same for a process that is known to have this loaded, though its fork may not have been reported yet.
  Process find_or_add(int32_t pid, uint64_t time, const std::shared_ptr<const LoadedRuntime>& loaded);

  std::span<const std::shared_ptr<image::ScriptImage>> images() const { return images_; }  // By slot.
  // Why the frames of some runtime are missing. Each is given once.
  std::vector<Error> take_complaints();

 private:
  // A fork, an exec or a mapping, and the runtimes that the process has from then on.
  struct Change {
    uint64_t time = 0;
    std::array<Process, 2> processes;  // A JIT and an interpreter.
  };

  Process find(int32_t pid, uint64_t time, bool is_interpreter) const;
  const Change* change_at(int32_t pid, uint64_t time) const;
  void add(int32_t pid, Change change);
  Process follow(int32_t pid, std::shared_ptr<const LoadedRuntime> loaded) const;

  FollowedProcess::OpenMemory open_memory_;
  FollowedProcess::Complain complain_;
  std::vector<std::shared_ptr<image::ScriptImage>> images_;
  std::atomic<bool> is_empty_ = true;
  mutable std::mutex mutex_;
  absl::flat_hash_map<int32_t, std::vector<Change>> changes_;  // Each by time.
  std::set<std::string> complained_of_;
  std::vector<Error> complaints_;
};

}  // namespace sonde::runtimes
