// Histograms that are kept, so that profiles in other orders can be made of them without the samples.
#pragma once
#include <absl/container/flat_hash_set.h>

#include "profile/event_groups.h"
#include "profile/tables/tables.h"

namespace sonde::profile {

// What is asked of the counts.
struct Arrangement {
  std::string sort;   // As for --sort. Empty for the default.
  std::string times;  // As for --time. Empty for those of the command line.
  bool ranks_by_self = false;
  bool hides_kernel = false;
  bool hides_user = false;
  bool joins_running_and_waiting = false;  // In one table, of wall time.
  bool lists_code = true;                  // Fills in Snapshot::code, which only annotation needs.
};

// What one event put on one instruction.
struct SampledCode {
  const resolve::Dso* dso = nullptr;
  FileOffset offset{};
  uint32_t event = 0;
  Weight weight;
};

// A profile with all that is needed to show it. Beyond the Dsos, it depends on nothing that it was made from.
struct Snapshot {
  Query query;
  Profile profile;
  std::vector<SampledCode> code;  // By dso, then offset.
  std::vector<std::string> event_names;
  std::string caption;  // What it is a profile of.
};

// One histogram, with its values put into words: the threads that they stand for may be forgotten afterwards.
class SampleCounts {
 public:
  // `layout` is the one that the histogram counted by.
  SampleCounts(Histogram histogram, const Layout& layout);

  const Histogram& histogram() const { return histogram_; }
  std::vector<std::string> key_names() const;  // Of those that are not about code.

  // Adds the samples to a histogram for another layout, whose values are pointers to cells of this object. Each sample
  // counts `share` of what it did, and for the whole of its event.
  Result<> add_to(Histogram& sum, const Layout& layout, const Arrangement& arrangement, double share,
                  std::span<const WholeEvent> events, const resolve::FrameTable& frames) const;

  // For when the frame table is made anew. Distinct frames must stay distinct.
  void renumber_frames(const std::function<resolve::FrameId(resolve::FrameId)>& renumber);
  void list_dsos_of_cells(absl::flat_hash_set<const resolve::Dso*>& dsos) const;

 private:
  struct KeyCells {
    std::string name;
    absl::flat_hash_map<uint64_t, Cell> by_value;
  };

  // For each context, its id in `sum`.
  Result<std::vector<uint32_t>> add_contexts(Histogram& sum, const Layout& layout,
                                             std::span<const WholeEvent> events) const;

  Histogram histogram_;
  std::vector<KeyCells> keys_;  // In the order of a context's values.
};

// The query with further keys to count by, which do not show.
Result<Query> counting_by(Query query, std::span<const std::string> more_keys, const KeyOptions& options,
                          resolve::Recording& recording, Notes& notes);

struct SharedCounts {
  const SampleCounts* counts;
  double share = 1;
};

// The kinds of CPU of a hybrid machine share a table.
// Fails if the query has a key that is neither about code nor was counted by.
Result<Snapshot> make_snapshot(std::span<const SharedCounts> parts, Query query, const Arrangement& arrangement,
                               resolve::Recording& recording);

}  // namespace sonde::profile
