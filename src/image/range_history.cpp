#include "image/range_history.h"

#include "base/lazy.h"
#include "image/range_map.h"

namespace sonde::image {
namespace {

constexpr uint64_t shortest_range_run = 32;
constexpr uint64_t range_runs_in_next = 16;

}  // namespace

struct HistoricRange::Run {
  struct Index {
    std::vector<const HistoricRange*> ranges;
    RangeMap by_address;
  };

  uint64_t length = 0;
  std::atomic<uint64_t> searches = 0;
  Lazy<Index> index;
};

HistoricRange::HistoricRange(RuntimeAddress start, RuntimeAddress end, const HistoricRange* previous)
    : start_(start), end_(end), previous_(previous), number_(previous ? previous->number_ + 1 : 0) {
  for (uint64_t length = shortest_range_run; (number_ + 1) % length == 0; length *= range_runs_in_next) {
    runs_.emplace_back(std::make_unique<Run>())->length = length;
  }
}

HistoricRange::~HistoricRange() = default;

// The longest that is worth its index.
const HistoricRange::Run* HistoricRange::indexed_run() const {
  for (size_t level = runs_.size(); level-- > 0;) {
    Run& run = *runs_[level];
    if (run.index.if_made()) return &run;
    if (run.searches.fetch_add(1, std::memory_order_relaxed) < shortest_range_run + run.length / range_runs_in_next) {
      continue;
    }
    run.index.get([&] {
      std::vector<const HistoricRange*> members(run.length);
      std::vector<NumberedRange> ranges(run.length);
      const HistoricRange* range = this;
      for (auto place = static_cast<uint32_t>(run.length); place-- > 0; range = range->previous_) {
        members[place] = range;
        ranges[place] = {LinkAddress{raw(range->start_)}, LinkAddress{raw(range->end_)}, place};
      }
      return Run::Index{std::move(members), RangeMap(std::move(ranges))};
    });
    return &run;
  }
  return nullptr;
}

const HistoricRange* HistoricRange::find(RuntimeAddress address) const {
  for (const HistoricRange* range = this; range; range = range->previous_) {
    if (range->start_ <= address && address < range->end_) return range;
    if (const Run* run = range->runs_.empty() ? nullptr : range->indexed_run()) {
      const Run::Index& index = *run->index.if_made();
      if (const auto place = index.by_address.find(LinkAddress{raw(address)})) return index.ranges[*place];
      range = index.ranges.front();
    }
  }
  return nullptr;
}

}  // namespace sonde::image
