// Makes what one file needs before a sample with script frames: each function's name before its first use, and for
// perf a mapping of the made-up addresses in each process.
#pragma once
#include <absl/container/flat_hash_set.h>

#include "perfdata/side_band.h"
#include "runtimes/process_table.h"

namespace sonde::capture {

class ScriptAnnotator {
 public:
  ScriptAnnotator(const runtimes::ProcessTable& runtimes, const perfdata::SampleLayout& layout)
      : runtimes_(runtimes), layout_(layout) {}

  // Appends what the file does not say yet. The mappings among that are given to `mapped` too.
  void add(const perfdata::Sample& sample, Bytes& out, const std::function<void(const perfdata::MmapRecord&)>& mapped);
  void forget_process(int32_t pid) { mapped_slots_.erase(pid); }

 private:
  const image::ScriptImage* describe(uint64_t address, Bytes& out);

  const runtimes::ProcessTable& runtimes_;
  const perfdata::SampleLayout& layout_;
  absl::flat_hash_set<uint64_t> described_;              // Addresses, among them each function's start.
  absl::flat_hash_map<int32_t, uint32_t> mapped_slots_;  // By process, a bit for each.
};

}  // namespace sonde::capture
