// How often each instruction was sampled, by event.
#pragma once
#include <functional>
#include <vector>

#include "profile/missing_symbols.h"

namespace sonde::profile {

struct SampledOffset {
  uint64_t offset = 0;  // From the start of the function.
  uint32_t event = 0;
  Weight hits;
};

struct SampledFunction {
  const resolve::Function* function = nullptr;
  std::vector<SampledOffset> places;  // In any order, and one may come several times.
};

class CodeSamples {
 public:
  using DsoTest = std::function<bool(const resolve::Dso&)>;

  void add(const Histogram& histogram);

  // For each event, over all code.
  std::vector<Weight> totals(size_t event_count) const;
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

  DenseMap<Key, Weight> counts_;
};

}  // namespace sonde::profile
