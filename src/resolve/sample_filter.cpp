#include "resolve/sample_filter.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/lines.h"
#include "perfdata/heap_sample.h"
#include "perfdata/wait_sample.h"

namespace sonde::resolve {
namespace {

using perfdata::TimeSpan;

// An item "file://PATH" stands for the lines of that file.
Result<std::vector<std::string>> expand_names(const std::vector<std::string>& items) {
  std::vector<std::string> names;
  for (const std::string& item : items) {
    if (!item.starts_with("file://")) {
      names.push_back(item);
      continue;
    }
    const std::string text = SONDE_TRY(read_file(item.substr(7)));
    for (LineReader lines(text); const auto line = lines.next();) names.emplace_back(*line);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<std::vector<int64_t>> parse_task_ids(const std::vector<std::string>& items, std::string_view option) {
  std::vector<int64_t> ids;
  for (const std::string& item : items) {
    const auto id = parse_signed(item);
    if (!id) return fail_usage(fmt::format("cannot use '{}' for {}", item, option), "it is not a number");
    ids.push_back(*id);
  }
  return ids;
}

// Digit by digit, since a double cannot hold a late time to the nanosecond.
std::optional<uint64_t> parse_seconds(std::string_view text) {
  const std::string_view whole = take_until(text, '.');
  if (text.size() > 9 || whole.size() > 10 || (whole.empty() && text.empty())) return std::nullopt;
  return parse_unsigned(fmt::format("0{}{:0<9}", whole, text));
}

std::optional<TimeSpan> parse_absolute_span(std::string_view text) {
  const std::string_view start = take_until(text, ',');
  const auto first = start.empty() ? 0 : parse_seconds(start);
  const auto last = text.empty() ? 0 : parse_seconds(text);
  if (!first || !last || (*last != 0 && *last < *first)) return std::nullopt;
  return TimeSpan{*first, *last == 0 ? UINT64_MAX : *last};
}

std::optional<double> parse_share(std::string_view text) {
  const auto percent = text.ends_with('%') ? parse_real(text.substr(0, text.size() - 1)) : std::nullopt;
  return percent ? std::optional(*percent / 100) : std::nullopt;
}

std::optional<TimeSpan> parse_relative_span(std::string_view text, TimeSpan whole) {
  std::optional<double> from, to;
  if (text.find('-') != std::string_view::npos) {
    from = parse_share(take_until(text, '-'));
    to = parse_share(text);
  } else if (const auto slice = parse_share(take_until(text, '/'))) {
    const auto number = text.empty() ? 1 : parse_unsigned(text);
    if (number) from = *slice * (static_cast<double>(*number) - 1), to = *slice * static_cast<double>(*number);
  }
  if (!from || !to || *from < 0 || *from > *to || *to > 1 + 1e-9) return std::nullopt;
  const auto at = [&](double share) {
    return whole.first +
           static_cast<uint64_t>(std::round(std::min(share, 1.0) * static_cast<double>(whole.last - whole.first)));
  };
  // Neighbouring slices must not share a sample.
  return TimeSpan{at(*from), at(*to) == whole.last ? whole.last : at(*to) - 1};
}

std::vector<TimeSpan> joined_spans(std::vector<TimeSpan> spans) {
  std::ranges::sort(spans, {}, &TimeSpan::first);
  std::vector<TimeSpan> joined;
  for (const TimeSpan span : spans) {
    if (joined.empty() || (span.first > 0 && span.first - 1 > joined.back().last)) joined.push_back(span);
    joined.back().last = std::max(joined.back().last, span.last);
  }
  return joined;
}

bool lists(const std::vector<std::string>& sorted, std::string_view name) {
  return std::binary_search(sorted.begin(), sorted.end(), name);
}

}  // namespace

Result<std::vector<TimeSpan>> parse_time_spans(std::string_view text, std::optional<TimeSpan> whole) {
  const bool is_relative = text.find('%') != std::string_view::npos;
  if (is_relative && (!whole || whole->last == 0)) {
    return fail("cannot use percentages in --time", "the recording does not store when its samples begin and end",
                "give times in seconds, as 'sonde script' prints them");
  }
  std::string tidy;  // Without spaces after commas.
  for (const char c : text) {
    if (c != ' ' || !tidy.ends_with(',') || std::ranges::count(text, ',') > 1) tidy += c;
  }
  std::vector<TimeSpan> spans;
  for (const std::string_view item : split_list(tidy, is_relative ? ',' : ' ')) {
    const auto span = is_relative ? parse_relative_span(item, *whole) : parse_absolute_span(item);
    if (!span) {
      return fail_usage(fmt::format("cannot use '{}' for --time", item), "it is not a span of time",
                        "write START,STOP in seconds, a range such as 0%-10%, or a slice such as 10%/2");
    }
    spans.push_back(*span);
  }
  return spans;
}

Result<SampleFilter> SampleFilter::make(const FilterOptions& options, const perfdata::Metadata& metadata) {
  SampleFilter filter;
  filter.comms_ = SONDE_TRY(expand_names(options.comms));
  filter.dsos_ = SONDE_TRY(expand_names(options.dsos));
  filter.symbols_ = SONDE_TRY(expand_names(options.symbols));
  filter.pids_ = SONDE_TRY(parse_task_ids(options.pids, "--pid"));
  filter.tids_ = SONDE_TRY(parse_task_ids(options.tids, "--tid"));
  const std::optional<TimeSpan> whole = metadata.features.sample_time();
  filter.times_ = joined_spans(SONDE_TRY(parse_time_spans(options.times, whole)));
  filter.has_slices_ = options.times.find('%') != std::string::npos;
  const std::vector<perfdata::Event>& events = metadata.events.all();
  const auto waits = std::ranges::find_if(events, perfdata::is_wait_event);
  if (waits != events.end() && !filter.times_.empty()) {
    filter.cut_event_ = waits - events.begin();
    // Some files begin, by their own account, with the end of their first wait.
    if (filter.has_slices_ && whole && filter.times_.front().first == whole->first) filter.times_.front().first = 0;
  }

  if (const auto heap = perfdata::HeapEvents::of(metadata.events)) filter.first_held_event_ = heap->first;

  const auto cpus = parse_cpu_list(options.cpus);
  if (!cpus)
    return fail_usage(fmt::format("cannot use '{}' for --cpu", options.cpus), "it is not a list such as 0-3,8");
  for (const int cpu : *cpus) {
    filter.cpus_.resize(cpu + 1);
    filter.cpus_[cpu] = true;
  }
  const auto samples_cpu = [](const perfdata::Event& event) { return event.attr.samples(perfdata::sample_field::cpu); };
  if (!cpus->empty() && std::ranges::none_of(metadata.events.all(), samples_cpu)) {
    return fail("cannot select by CPU", "the samples do not say which CPU they are from", "record with --sample-cpu");
  }
  return filter;
}

bool SampleFilter::has_time(uint64_t time) const {
  if (time == 0 || times_.empty()) return true;
  const auto span = std::ranges::lower_bound(times_, time, {}, &TimeSpan::last);
  return span != times_.end() && span->first <= time;
}

void SampleFilter::cut_wait(const perfdata::Sample& wait,
                            const std::function<void(const perfdata::Sample&)>& visit) const {
  if (!has_cpu(wait.cpu)) return;
  const uint64_t start = perfdata::wait_start(wait);
  if (start == wait.time) {
    if (has_time(start)) visit(wait);
    return;
  }
  perfdata::Sample part = wait;
  for (auto span = std::ranges::lower_bound(times_, start, {}, &TimeSpan::last);
       span != times_.end() && span->first < wait.time; ++span) {
    part.time = span->last < wait.time ? span->last + has_slices_ : wait.time;
    part.period = part.time - std::max(start, span->first);
    if (part.period > 0) visit(part);
  }
}

bool SampleFilter::accepts(const Thread& thread) const {
  return (comms_.empty() || lists(comms_, *thread.name)) && (pids_.empty() || std::ranges::count(pids_, thread.pid)) &&
         (tids_.empty() || std::ranges::count(tids_, thread.tid));
}

bool SampleFilter::accepts(const Dso* dso) const {
  return dsos_.empty() || (dso && (lists(dsos_, dso->short_name()) || lists(dsos_, dso->path())));
}

bool SampleFilter::accepts(const Function* function, FileOffset offset) const {
  if (symbols_.empty() || (function && function->has_name() && lists(symbols_, function->name()))) return true;
  // Code without a name goes by the address that a report shows for it.
  const uint64_t shown = raw(function ? function->identity().offset : offset);
  return std::ranges::any_of(symbols_, [&](std::string_view symbol) {
    return symbol.starts_with("0x") && (parse_hex(symbol) == shown || parse_hex(symbol) == raw(offset));
  });
}

bool SampleFilter::accepts(FrameId frame, const FrameTable& frames) const {
  return accepts(frames[frame].dso) && (symbols_.empty() || accepts(frames.function(frame), frames[frame].offset));
}

}  // namespace sonde::resolve
