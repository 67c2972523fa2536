#include "profile/annotation/annotation.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace sonde::profile {

Result<PercentType> PercentType::parse(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  std::string_view measure = lower;
  const std::string_view scope = take_until(measure, '-');
  if ((scope != "local" && scope != "global") || (measure != "period" && measure != "hits")) {
    return fail_usage("cannot use that type of percentage", "there is no such type",
                      "use local-period, local-hits, global-period or global-hits");
  }
  return PercentType{scope == "global", measure == "period"};
}

std::string_view PercentType::name() const {
  if (is_global) return by_period ? "global period" : "global hits";
  return by_period ? "local period" : "local hits";
}

Annotation::Annotation(Listing listing) : listing_(std::move(listing)) {
  for (uint32_t index = 0; index < lines().size(); ++index) {
    if (lines()[index].kind == ListingLine::Kind::instruction) instructions_.push_back(index);
  }
}

size_t Annotation::line_at(uint64_t offset) const {
  const auto offset_of = [this](uint32_t index) { return lines()[index].offset; };
  return std::ranges::upper_bound(instructions_.begin() + 1, instructions_.end(), offset, {}, offset_of)[-1];
}

// The kernel patches its code as it boots, so a sample can lie inside an instruction of the file. It counts there.
void Annotation::count(std::span<const SampledOffset> places, std::span<const Weight> totals) {
  totals_.assign(totals.begin(), totals.end());
  sums_.assign(totals.size(), {});
  hits_.assign(lines().size() * totals.size(), {});
  for (const SampledOffset& place : places) {
    if (place.event >= totals.size()) continue;
    hits_[line_at(place.offset) * totals.size() + place.event] += place.hits;
    sums_[place.event] += place.hits;
  }
}

double Annotation::percent(size_t line, uint32_t event, PercentType type) const {
  if (event >= totals_.size()) return 0;
  const auto measure = type.by_period ? &Weight::period : &Weight::samples;
  const uint64_t whole = (type.is_global ? totals_ : sums_)[event].*measure;
  return whole == 0 ? 0 : 100.0 * static_cast<double>(hits(line, event).*measure) / static_cast<double>(whole);
}

std::vector<size_t> Annotation::hottest_lines(std::span<const uint32_t> events, PercentType type) const {
  std::vector<double> heat(lines().size());
  std::vector<size_t> hot;
  for (const uint32_t line : instructions_) {
    for (const uint32_t event : events) heat[line] = std::max(heat[line], percent(line, event, type));
    if (heat[line] > 0) hot.push_back(line);
  }
  std::ranges::stable_sort(hot, std::greater(), [&](size_t line) { return heat[line]; });
  return hot;
}

std::vector<HotSourceLine> Annotation::hottest_source_lines(std::span<const uint32_t> events, PercentType type) const {
  std::map<std::pair<std::string_view, uint32_t>, std::vector<double>> sums;
  for (const size_t index : hottest_lines(events, type)) {
    const ListingLine& line = lines()[index];
    std::vector<double>& percents = sums[{line.file, line.line_number}];
    percents.resize(events.size());
    for (size_t column = 0; column < events.size(); ++column) percents[column] += percent(index, events[column], type);
  }
  std::vector<HotSourceLine> hot;
  hot.reserve(sums.size());
  for (auto& [place, percents] : sums) hot.push_back({place.first, place.second, std::move(percents)});
  std::ranges::stable_sort(hot, std::greater(),
                           [](const HotSourceLine& line) { return std::ranges::max(line.percents); });
  return hot;
}

}  // namespace sonde::profile
