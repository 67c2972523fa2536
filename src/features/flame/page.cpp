// profile.js reads what this writes.
#include <absl/strings/escaping.h>

#include "base/json_writer.h"
#include "embedded/flame_app_js.h"
#include "embedded/flame_graph_js.h"
#include "embedded/flame_page_css.h"
#include "embedded/flame_page_html.h"
#include "embedded/flame_panels_js.h"
#include "embedded/flame_profile_js.h"
#include "embedded/flame_selection_js.h"
#include "features/flame/flame_graph.h"
#include "profile/sampling_noise.h"

namespace sonde::features {
namespace {

// Whole numbers, seven bits to a byte, in base 64.
class PackedNumbers {
 public:
  void add(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
  }
  std::string text() const { return absl::Base64Escape(bytes_); }

 private:
  std::string bytes_;
};

void add_page_tree(JsonWriter& json, const profile::StackProfile& profile) {
  std::vector<std::string_view> binaries;
  absl::flat_hash_map<std::string_view, size_t> binary_ids;
  PackedNumbers frames, nodes, counts;
  for (const profile::StackFrame& frame : profile.frames) {
    const auto [binary, is_new] = binary_ids.try_emplace(frame.binary, binaries.size());
    if (is_new) binaries.push_back(frame.binary);
    frames.add(binary->second);
    frames.add(static_cast<uint64_t>(frame.kind));
    frames.add(frame.is_inlined);
  }
  for (size_t node = 1; node < profile.nodes.size(); ++node) {
    nodes.add(node - profile.nodes[node].parent);
    nodes.add(profile.nodes[node].frame);
  }
  uint32_t last_node = 0;
  for (const profile::StackCount& count : profile.counts) {
    const profile::StackEvent& event = profile.events[count.event];
    counts.add(count.node - std::exchange(last_node, count.node));
    counts.add(uint64_t{count.thread} * profile.events.size() + count.event);
    counts.add(count.slice == profile::StackCount::no_slice ? 0 : count.slice + 1);
    counts.add(count.samples);
    // Mostly it follows from the number of samples.
    const bool is_usual = event.samples > 0 && count.period == count.samples * (event.period / event.samples);
    counts.add(is_usual ? 0 : count.period + 1);
  }
  json.key("names").array(profile.frames, [&](const profile::StackFrame& frame) { json.value(frame.name); });
  json.new_line().key("binaries").array(binaries).new_line().member("frames", frames.text());
  json.member("nodeCount", profile.nodes.size()).member("nodes", nodes.text());
  json.member("countCount", profile.counts.size()).member("counts", counts.text());
}

void write_page_data(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
                     const FlamePageStart& start) {
  constexpr std::string_view root_names[] = {"none", "comm", "cmdline", "thread"};
  const profile::StackProfile::Timeline& timeline = profile.timeline;
  JsonWriter json({.is_in_html = true});
  json.begin_object().member("title", profile.origin.title).member("host", profile.origin.host);
  json.member("wallTime", profile.origin.wall_time / 1'000'000).member("noiseLimit", profile::noise_limit);
  json.key("start").begin_object().member("measure", start.measure);
  json.member("roots", root_names[static_cast<size_t>(start.roots)]).member("hidesIdle", start.hides_idle).end_object();
  json.key("timeline").begin_object().member("slices", timeline.slices).member("sliceLength", timeline.slice_length);
  json.member("lead", timeline.first - timeline.start).member("length", timeline.last - timeline.first).end_object();
  json.key("heapLevels").array(profile.heap_levels);
  json.key("caveats").array(profile.origin.caveats);
  json.new_line().key("events").array(profile.events, [&](const profile::StackEvent& event) {
    json.begin_object().member("isWaiting", event.is_waiting).member("isBaseline", event.is_baseline);
    json.member("bytesPerSample", event.bytes_per_sample);
    json.member("usualPeriod", event.samples > 0 ? event.period / event.samples : 0).end_object();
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
    json.member("commandLine", thread.command_line)
        .member("hardlyRan", idle[&thread - profile.threads.data()])
        .end_object();
  });
  add_page_tree(json.new_line(), profile);
  json.end_object().send(out);
}

}  // namespace

void write_flame_page(Output& out, const profile::StackProfile& profile,
                      std::span<const profile::StackMeasure> measures, const FlamePageStart& start) {
  std::string_view rest = embedded::flame_page_html;
  const auto write_up_to = [&](std::string_view mark) {
    const size_t at = rest.find(mark);
    out.write(rest.substr(0, at));
    rest.remove_prefix(at + mark.size());
  };
  write_up_to("{{title}}");
  out.write(markup_text(profile.origin.title));
  write_up_to("/*{{style}}*/");
  out.write(embedded::flame_page_css);
  write_up_to("{{profile}}");
  write_page_data(out, profile, measures, start);
  write_up_to("/*{{script}}*/");
  for (const std::string_view script : {embedded::flame_profile_js, embedded::flame_selection_js,
                                        embedded::flame_graph_js, embedded::flame_panels_js, embedded::flame_app_js})
    out.write(script);
  out.write(rest);
}

}  // namespace sonde::features
