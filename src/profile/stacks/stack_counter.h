// The per-sample half of making a StackProfile: one worker's count of each distinct stack. Addresses that will look the
// same fall together at once, so its memory follows the variety of the program, whatever the number of samples.
#pragma once
#include <optional>

#include "base/tables/run_interner.h"
#include "profile/stacks/stack_profile.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"

namespace sonde::profile {

struct StackQuery {
  enum class Time { ignored, in_slices, of_each_sample };
  using NameTest = std::function<bool(const std::string& name)>;

  resolve::SampleFilter filter;
  std::string symbol_part;  // Only samples in a function whose name holds this.
  NameTest caller;          // If set, only stacks with a function that passes it. Called on many threads.
  bool hide_unresolved = false;
  bool inlines = true;
  size_t max_stack = SIZE_MAX;
  bool addresses = false;      // Frames are instructions, with their source lines, rather than functions.
  bool marks_waiting = false;  // Stacks that wait end in waiting_frame.
  bool command_lines = false;
  Time time = Time::ignored;
};

// Cuts time into slices whose length is the least power of two that makes them few enough.
struct TimeSlicer {
  static constexpr uint32_t slice_limit = 128;

  bool empty() const { return first > last; }
  void include(uint64_t from, uint64_t to);
  uint64_t number_of(uint64_t time) const { return time >> shift; }
  // Slices are known by the low bits of their numbers, which stay as they are when an earlier time turns up.
  static uint16_t mark_of(uint64_t number) { return number % slice_limit; }
  uint64_t number_of_mark(uint16_t mark) const { return number_of(first) + (mark - number_of(first)) % slice_limit; }

  uint64_t first = UINT64_MAX;
  uint64_t last = 0;
  int shift = 10;
};

class alignas(64) StackCounter {
 public:
  // The thread and the event.
  struct Source {
    int32_t pid;
    int32_t tid;
    const std::string* name;
    const std::string* command_line;
    uint32_t event;
  };
  // A place is a frame, or all the frames that look the same. A stack's innermost is kept apart, as it varies most.
  struct Key {
    uint32_t source;
    uint32_t callers;  // In `stacks`.
    uint32_t innermost;
    uint32_t slice;  // Its mark, or StackCount::no_slice.

    bool operator==(const Key&) const = default;
    uint32_t hash() const { return hash_words(uint64_t{source} << 32 | slice, uint64_t{callers} << 32 | innermost); }
  };
  struct Amount {
    uint64_t samples = 0;
    uint64_t period = 0;

    Amount& operator+=(const Amount& more) {
      samples += more.samples;
      period += more.period;
      return *this;
    }
  };
  struct Sample {
    uint64_t time;
    uint64_t period;
    uint32_t callers;
    uint32_t innermost;
  };
  struct PeriodRange {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
  };

  StackCounter(const StackQuery& query, const resolve::Recording& recording, std::span<const StackEvent> events);

  void add(resolve::Records records, resolve::Worker& worker);

  std::vector<Source> sources;
  std::vector<resolve::FrameId> places;  // One frame of each.
  RunInterner<uint32_t> stacks;          // Of places, the innermost first.
  DenseMap<Key, Amount> amounts;
  std::vector<std::vector<Sample>> samples;  // By source.
  std::vector<PeriodRange> periods;          // By event.
  TimeSlicer slicer;

 private:
  struct FrameFacts {
    uint32_t place : 27 = 0;
    uint32_t is_known : 1 = 0;
    uint32_t is_hidden : 1 = 0;
    uint32_t is_wanted_caller : 1 = 0;
    uint32_t may_be_sampled : 1 = 0;
  };

  void add_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Resolver& resolver);
  bool list_places(uint32_t event, const perfdata::Sample& sample, resolve::Resolver& resolver);
  uint32_t source_of(uint32_t event, const resolve::Thread& thread, resolve::Moment moment);
  void count_in_slices(Key key, uint64_t from, uint64_t to, uint64_t period);
  void widen_slices(const TimeSlicer& narrower);
  void count_pending();
  FrameFacts facts_of(resolve::FrameId frame) {
    const auto index = static_cast<size_t>(frame);
    return index < facts_.size() && facts_[index].is_known ? facts_[index] : learn(frame);
  }
  FrameFacts learn(resolve::FrameId frame);

  const StackQuery& query_;
  const resolve::Recording& recording_;
  std::span<const StackEvent> events_;
  bool selects_sampled_;
  std::vector<FrameFacts> facts_;  // By frame.
  RunInterner<uint64_t> place_ids_;
  RunInterner<uint64_t> source_ids_;
  std::vector<uint64_t> look_;
  std::vector<uint32_t> stack_;
  std::vector<std::pair<Key, Amount>> pending_;  // Not yet in `amounts`.
};

}  // namespace sonde::profile
