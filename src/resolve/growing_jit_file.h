// A perf-PID.map or jitdump that its process is still writing. Images never change, so each look at the file makes one
// of what has been added, and every function is in just one of those.
#pragma once
#include <chrono>

#include <absl/container/btree_map.h>

#include "resolve/dso_table.h"

namespace sonde::resolve {

class GrowingJitFile {
 public:
  explicit GrowingJitFile(const Dso& whole) : whole_(&whole) {}

  // Whether there was more.
  bool read_more(DsoTable& dsos, store::ImageStore& store);

  // The latest part that names the address, or null.
  const Dso* part_at(RuntimeAddress address) const;
  void list_dsos(absl::flat_hash_set<const Dso*>& dsos) const;

 private:
  struct Piece {
    RuntimeAddress start;
    const Dso* part;
  };

  std::string bytes_before(uint64_t end) const;
  bool read_more_lines(uint64_t size, DsoTable& dsos, Notes& notes);
  bool read_more_records(DsoTable& dsos);
  void cover(RuntimeAddress start, uint64_t size, const Dso* part);

  const Dso* whole_;
  UniqueFd fd_;
  std::chrono::steady_clock::time_point first_search_ = std::chrono::steady_clock::now(), next_search_;
  std::pair<int64_t, uint64_t> seen_;  // Its size and time.
  uint64_t read_until_ = 0;
  std::string last_read_;                          // To tell whether it has been written afresh.
  absl::btree_map<RuntimeAddress, Piece> pieces_;  // By end.
};

}  // namespace sonde::resolve
