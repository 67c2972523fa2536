// Hands out records in small groups, having fetched what resolving them will read.
//
// The tables are larger than a CPU's near caches, and a frame that misses the resolver's own takes three waits for
// memory, one after another. Those of a whole group overlap.
#pragma once
#include "perfdata/reading/batch.h"
#include "resolve/resolver.h"

namespace sonde::resolve {

using Records = std::span<const perfdata::OrderedRecord>;

class Lookahead {
 public:
  enum class Reach { sampled_frame, whole_stack };

  Lookahead(const perfdata::EventTable& events, Resolver& resolver) : events_(events), resolver_(resolver) {}

  template <typename Take>
  void for_each_group(Records records, Reach reach, Take take) {
    while (!records.empty()) {
      const Records group = records.first(std::min(group_size, records.size()));
      records = records.subspan(group.size());
      prepare(group, reach);
      take(group);
    }
  }

  // The frames of the current group, or none if it was not worth resolving them ahead.
  std::span<const FrameId> frames() const { return frames_; }

  // Returns the frames of any records, whether that is worth it or not.
  std::span<const FrameId> resolve(Records records, Reach reach);

 private:
  static constexpr size_t group_size = 32;

  void prepare(Records group, Reach reach);
  void prefetch_sampled_frames(Records group) const;
  void expect_frames(const perfdata::OrderedRecord& record, Reach reach);

  const perfdata::EventTable& events_;
  Resolver& resolver_;
  uint64_t earlier_misses_ = 0;
  perfdata::Sample sample_;
  std::vector<Resolver::Expected> expected_;
  std::vector<FrameId> frames_;
};

}  // namespace sonde::resolve
