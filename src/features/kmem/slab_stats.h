// The objects that kmalloc and the slab caches gave out.
#pragma once
#include "features/kmem/kmem_query.h"

namespace sonde::features {

class SlabStats {
 public:
  // False if the recording lacks the events.
  bool listen(profile::TracepointPass& pass, const perfdata::Features& features);
  void print(Output& out, const KmemQuery& query, const profile::TracepointPass& pass) const;

 private:
  struct Row {
    uint64_t figure(KmemKey key) const;
    double wasted_percent() const;

    uint64_t address = 0, callsite = 0;
    uint64_t requested = 0, allocated = 0, hits = 0;
    uint64_t pingpongs = 0;  // Freed on another CPU.
    resolve::FrameId frame{};
  };
  struct Object {
    Row row;
    uint64_t held = 0;  // Its size, until it is freed.
    uint32_t cpu = 0;
  };

  void allocate(const profile::TracepointHit& hit);
  void free(const profile::TracepointHit& hit);
  static void print_rows(Output& out, std::vector<Row> rows, const KmemTable& table, std::string_view title,
                         const std::function<std::string(const Row&)>& name);

  absl::flat_hash_map<uint64_t, Row> callers_;
  absl::flat_hash_map<uint64_t, Object> objects_;
  absl::flat_hash_map<uint32_t, int32_t> nodes_;  // By CPU.
  Row total_;
  uint64_t freed_ = 0, remote_ = 0;
};

}  // namespace sonde::features
