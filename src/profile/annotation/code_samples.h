// How often each instruction was sampled, by event. For one thread at a time: keep one for each worker, and merge them.
#pragma once
#include <functional>
#include <vector>

#include "base/tables/id_table.h"
#include "profile/tables/tables.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"

namespace sonde::profile {

struct Hits {
  uint64_t samples = 0;
  uint64_t period = 0;

  Hits& operator+=(const Hits& other) {
    samples += other.samples;
    period += other.period;
    return *this;
  }
};

struct SampledOffset {
  uint64_t offset = 0;  // From the start of the function.
  uint32_t event = 0;
  Hits hits;
};

struct SampledFunction {
  const resolve::Function* function = nullptr;
  std::vector<SampledOffset> places;  // In any order, and one may come several times.
};

class alignas(64) CodeSamples {
 public:
  using DsoTest = std::function<bool(const resolve::Dso&)>;

  // `frame` is the sampled one, as Resolver::sampled_frame gives it.
  void add(resolve::FrameId frame, uint32_t event, Hits hits) { counts_[{frame, event}] += hits; }
  // Counts those that are within the filter's scope.
  void add_samples(resolve::Records records, resolve::Worker& worker, const resolve::SampleFilter& filter);
  void merge(const CodeSamples& other) { counts_.add_all(other.counts_.entries()); }

  // For each event, over all code.
  std::vector<Hits> totals(size_t event_count) const;
  // For an inlined function, those of the real one that holds it. Names only the frames of its Dso.
  std::vector<SampledOffset> places_in(const resolve::Function& function, const resolve::FrameTable& frames) const;
  // The files in which samples found no name, by their share of all. Names only the frames of those that are wanted.
  std::vector<MissingSymbols> missing_symbols(const resolve::FrameTable& frames, const DsoTest& is_wanted) const;
  // In no particular order. Names only the frames of the Dsos that are wanted.
  std::vector<SampledFunction> functions(const resolve::FrameTable& frames, const DsoTest& is_wanted) const;

 private:
  struct Key {
    resolve::FrameId frame;
    uint32_t event;

    bool operator==(const Key&) const = default;
    uint32_t hash() const { return hash_words(static_cast<uint32_t>(frame), event); }
  };

  DenseMap<Key, Hits> counts_;
};

}  // namespace sonde::profile
