// A listing with samples on its instructions. Counting anew touches neither code nor source, so it suits a live view.
//
//   Annotation annotation(SONDE_TRY(make_listing(function, sources)));
//   annotation.count(samples.places_in(function, frames), samples.totals(event_count));
#pragma once
#include <span>
#include <string_view>
#include <vector>

#include "profile/annotation/code_samples.h"
#include "profile/annotation/listing.h"

namespace sonde::profile {

struct PercentType {
  bool is_global = false;  // Of all the event's samples, rather than the function's.
  bool by_period = true;

  // As --percent-type takes it: "local-period", "global-hits"...
  static Result<PercentType> parse(std::string_view text);
  std::string_view name() const;  // "local period"
};

// The samples of all the instructions of one line of source.
struct HotSourceLine {
  std::string_view file;
  uint32_t line_number = 0;
  std::vector<double> percents;  // For each of the events asked for.
};

class Annotation {
 public:
  explicit Annotation(Listing listing);

  const Listing& listing() const { return listing_; }
  std::span<const ListingLine> lines() const { return listing_.lines; }
  // The index of the instruction that holds the byte, or of the last.
  size_t line_at(uint64_t offset) const;

  // Replaces all counts. `totals` has, for each event, its hits in all code.
  void count(std::span<const SampledOffset> places, std::span<const Weight> totals);

  // Zero for a line that is no instruction, and for an event that was not counted.
  Weight hits(size_t line, uint32_t event) const {
    return event < totals_.size() ? hits_[line * totals_.size() + event] : Weight();
  }
  Weight function_hits(uint32_t event) const { return event < totals_.size() ? sums_[event] : Weight(); }
  double percent(size_t line, uint32_t event, PercentType type = {}) const;

  // These go by the highest share among the events, the hottest first, and leave out what has no samples.
  std::vector<size_t> hottest_lines(std::span<const uint32_t> events, PercentType type = {}) const;
  std::vector<HotSourceLine> hottest_source_lines(std::span<const uint32_t> events, PercentType type = {}) const;

 private:
  Listing listing_;
  std::vector<uint32_t> instructions_;  // Their indices among the lines.
  std::vector<Weight> hits_;            // By line, then event.
  std::vector<Weight> sums_;
  std::vector<Weight> totals_;
};

}  // namespace sonde::profile
