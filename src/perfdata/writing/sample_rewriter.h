// Makes each sample stand alone, so that samples can be taken in any order. Two kinds do not as they are stored:
// one that reads counters holds running totals, and one with a deferred call chain gets its user frames later.
// Those are followed by the marker `user_deferred` and the time when they were taken, as an exec may lie between.
#pragma once
#include <map>

#include <absl/container/flat_hash_map.h>

#include "perfdata/event_table.h"
#include "perfdata/side_band.h"

namespace sonde::perfdata {

class SampleRewriter {
 public:
  explicit SampleRewriter(const EventTable& events) : events_(events) {}

  static bool applies_to(const Attr& attr) { return attr.samples(sample_field::read) || attr.defer_callchain; }

  // These append the samples that are now whole to `out`.
  void add_sample(Record record, uint32_t event, Bytes& out);
  void add_chain(const Origin& origin, const DeferredChainRecord& chain, Bytes& out);
  void finish(Bytes& out);

  // For any sample. False if it is damaged or has no copy, and nothing was appended.
  bool add_without_stack_copy(Record record, uint32_t event, Bytes& out) const;

  void end_round();
  // The time of the oldest sample that still waits for its chain.
  std::optional<uint64_t> oldest_waiting() const;

 private:
  using ChainKey = std::pair<int32_t, uint64_t>;  // Thread and cookie.
  struct Waiting {
    uint64_t time;
    uint32_t event;
    Bytes record;
  };
  struct Chain {
    uint64_t time = 0;
    std::vector<uint64_t> addresses;
  };

  void subtract_totals(const Sample& sample, uint32_t event, Bytes& record);
  void join(const Waiting& waiting, const Chain& user_chain, Bytes& out) const;

  const EventTable& events_;
  absl::flat_hash_map<std::pair<uint64_t, int32_t>, uint64_t> totals_;
  std::multimap<ChainKey, Waiting> waiting_;
  // A chain can be stored before its samples, if the thread changed CPU. These are this round's and the last one's.
  std::array<absl::flat_hash_map<ChainKey, Chain>, 2> chains_;
};

}  // namespace sonde::perfdata
