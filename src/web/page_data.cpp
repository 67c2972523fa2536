#include "web/page_data.h"

#include <fmt/format.h>

#include "profile/sampling_noise.h"
#include "web/packed_numbers.h"

namespace sonde::web {
namespace {

uint64_t usual_period(const profile::StackEvent& event) { return event.samples > 0 ? event.period / event.samples : 0; }

// Mostly it follows from the number of samples.
void add_period(PackedNumbers& numbers, const profile::StackEvent& event, uint64_t samples, uint64_t period) {
  numbers.add(period == samples * usual_period(event) ? 0 : period + 1);
}

void add_origin(JsonWriter& json, const profile::StackProfile::Origin& origin) {
  json.begin_object().member("title", origin.title).member("file", origin.file).member("host", origin.host);
  json.member("system", origin.system).member("processor", origin.processor);
  json.member("wallTime", origin.wall_time / 1'000'000);
  add_errors(json.key("caveats"), origin.caveats);
  add_errors(json.key("codeCaveats"), origin.code_caveats);
  json.end_object();
}

void add_frames(JsonWriter& json, const profile::StackProfile& profile) {
  std::vector<std::string_view> binaries;
  absl::flat_hash_map<std::string_view, size_t> binary_ids;
  PackedNumbers frames;
  for (const profile::StackFrame& frame : profile.frames) {
    const auto [binary, is_new] = binary_ids.try_emplace(frame.binary, binaries.size());
    if (is_new) binaries.push_back(frame.binary);
    frames.add(binary->second);
    frames.add(static_cast<uint64_t>(frame.kind));
    frames.add(frame.is_inlined);
  }
  json.key("names").array(profile.frames, [&](const profile::StackFrame& frame) { json.value(frame.name); });
  json.new_line().key("binaries").array(binaries).new_line().member("frames", frames.text());
}

void add_tree(JsonWriter& json, const profile::StackProfile& profile, std::span<const profile::StackCount> rows) {
  PackedNumbers nodes, counts;
  for (size_t node = 1; node < profile.nodes.size(); ++node) {
    nodes.add(node - profile.nodes[node].parent);
    nodes.add(profile.nodes[node].frame);
  }
  uint32_t last_node = 0;
  for (const profile::StackCount& row : rows) {
    counts.add(row.node - std::exchange(last_node, row.node));
    counts.add(uint64_t{row.thread} * profile.events.size() + row.event);
    counts.add(row.samples);
    add_period(counts, profile.events[row.event], row.samples, row.period);
  }
  json.member("nodeCount", profile.nodes.size()).member("nodes", nodes.text());
  json.member("rowCount", rows.size()).member("rows", counts.text());
}

void pack_samples(PackedNumbers& times, const profile::StackProfile& profile, const profile::CountRows& rows) {
  for (uint32_t thread = 0; thread < profile.samples.size(); ++thread) {
    const std::vector<profile::TimedSample>& all = profile.samples[thread];
    const std::span samples(std::ranges::upper_bound(all, 0U, {}, &profile::TimedSample::time), all.end());
    times.add(samples.size());
    for (uint64_t time = profile.timeline.first; const profile::TimedSample& sample : samples) {
      times.add(sample.time - std::exchange(time, sample.time));
      times.add(rows.find(sample.node, thread, sample.event));
      add_period(times, profile.events[sample.event], 1, sample.period);
    }
  }
}

void pack_slices(PackedNumbers& times, const profile::StackProfile& profile, const profile::CountRows& rows) {
  struct Placed {
    uint32_t index;
    uint32_t row;
  };
  std::vector<std::vector<Placed>> by_slice(profile.timeline.slices), by_thread(profile.threads.size());
  for (uint32_t index = 0; index < profile.counts.size(); ++index) {
    const profile::StackCount& count = profile.counts[index];
    if (count.slice < by_slice.size())
      by_slice[count.slice].push_back({index, rows.find(count.node, count.thread, count.event)});
  }
  for (std::vector<Placed>& in_slice : by_slice) {
    for (const Placed placed : std::exchange(in_slice, {}))
      by_thread[profile.counts[placed.index].thread].push_back(placed);
  }
  for (const std::vector<Placed>& own : by_thread) {
    times.add(own.size());
    uint32_t slice = 0, last_row = 0;
    for (const auto [index, row] : own) {
      const profile::StackCount& count = profile.counts[index];
      if (count.slice != slice) last_row = 0;
      times.add(count.slice - std::exchange(slice, count.slice));
      times.add(row - std::exchange(last_row, row));
      times.add(count.samples);
      add_period(times, profile.events[count.event], count.samples, count.period);
    }
  }
}

}  // namespace

void add_profile(JsonWriter& json, const profile::StackProfile& profile, const profile::CountRows& rows,
                 std::span<const profile::StackMeasure> measures, const PageStart& start) {
  constexpr std::string_view root_names[] = {"none", "comm", "cmdline", "thread"};
  const profile::StackProfile::Timeline& timeline = profile.timeline;
  add_origin(json.key("origin"), profile.origin);
  if (profile.baseline_origin) add_origin(json.key("baseline"), *profile.baseline_origin);
  json.member("noiseLimit", profile::noise_limit).key("start").begin_object().member("measure", start.measure);
  json.member("roots", root_names[static_cast<size_t>(start.roots)]).member("hidesIdle", start.hides_idle).end_object();
  json.key("timeline").begin_object().member("slices", timeline.slices).member("sliceLength", timeline.slice_length);
  json.member("lead", timeline.first - timeline.start).member("length", timeline.last - timeline.first);
  json.member("first", fmt::to_string(timeline.first)).end_object();
  json.key("heapLevels").array(profile.heap_levels);
  json.new_line().key("events").array(profile.events, [&](const profile::StackEvent& event) {
    json.begin_object().member("isWaiting", event.is_waiting).member("isBaseline", event.is_baseline);
    json.member("bytesPerSample", event.bytes_per_sample).member("usualPeriod", usual_period(event)).end_object();
  });
  json.new_line().key("measures").array(measures, [&](const profile::StackMeasure& measure) {
    json.begin_object().member("name", measure.name).member("unit", profile::unit_name(measure.unit));
    json.key("rates").array(measure.rates, [&](const profile::StackRate& rate) {
      json.begin_array().value(rate.per_period).value(rate.per_sample).end_array();
    });
    json.end_object();
  });
  const std::vector<bool> idle = profile::find_threads_that_hardly_ran(profile, start.idle_share);
  json.new_line().key("threads").array(profile.threads, [&](const profile::StackThread& thread) {
    json.begin_object().member("name", thread.name).member("pid", thread.pid).member("tid", thread.tid);
    json.member("commandLine", thread.command_line).member("hardlyRan", idle[&thread - profile.threads.data()]);
    json.end_object();
  });
  add_frames(json.new_line(), profile);
  add_tree(json, profile, rows.all());
}

void add_times(JsonWriter& json, const profile::StackProfile& profile, const profile::CountRows& rows) {
  PackedNumbers times;
  const bool is_sliced = profile.samples.empty();
  (is_sliced ? pack_slices : pack_samples)(times, profile, rows);
  json.member("isSliced", is_sliced).member("times", times.text());
}

void add_errors(JsonWriter& json, std::span<const Error> errors) {
  json.array(errors, [&](const Error& error) {
    json.begin_object().member("what", error.what).member("why", error.why).member("remedy", error.remedy).end_object();
  });
}

}  // namespace sonde::web
