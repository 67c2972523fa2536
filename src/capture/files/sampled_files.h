// Finds out which of a recording's mapped files its samples touch, without putting records in order.
//
// It compares the pages that samples hit with the ranges of files not yet hit, whatever their process. So it may count
// a file too many, where two processes use one address, but it costs a hash look-up for each frame and little memory.
#pragma once
#include <map>

#include <absl/container/flat_hash_set.h>

#include "perfdata/event_table.h"
#include "perfdata/features.h"
#include "perfdata/side_band.h"

namespace sonde::capture {

class SampledFiles {
 public:
  void add_mapping(const perfdata::MmapRecord& mmap);
  void add_sample(const perfdata::Sample& sample);
  void end_round();

  // By path. A build id is empty where the mapping's record had none.
  enum class Which { sampled, all };
  std::vector<perfdata::BuildIdEntry> files(Which which);

 private:
  struct PageRange {
    uint64_t first;
    uint64_t last;
    auto operator<=>(const PageRange&) const = default;
  };
  struct File {
    perfdata::CpuMode cpu_mode = perfdata::CpuMode::user;
    bool is_sampled = false;
    std::vector<PageRange> ranges;  // Until it is sampled.
  };

  void sweep();

  std::map<std::pair<std::string, BuildId>, File> files_;
  absl::flat_hash_set<uint64_t> pages_;
  std::vector<uint64_t> older_pages_;  // Sorted. Kept for one more sweep, as a mapping's record can come late.
  bool has_raw_stacks_ = false;
};

}  // namespace sonde::capture
