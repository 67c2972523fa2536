// Told to write a perf map, V8 also writes a log for each thread into its working folder. The option that would send
// those elsewhere is not allowed in NODE_OPTIONS, so they are removed afterwards.
#pragma once
#include <cstdint>
#include <set>
#include <string>

namespace sonde::capture {

class V8Logs {
 public:
  void note_process(int32_t pid);  // As soon as it is known to have V8.
  // Only the logs of those processes, and only if they hold nothing that the user asked for, as with `node --prof`.
  void remove() const;

 private:
  bool is_ours(std::string_view file_name) const;

  std::set<uint64_t> pids_;
  std::set<std::string> folders_{"."};
};

}  // namespace sonde::capture
