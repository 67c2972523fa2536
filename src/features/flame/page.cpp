// profile.js reads what this writes.
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_string.h"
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

// Without '<', no name can end the script element that holds it.
std::string page_string(std::string_view text) { return absl::StrReplaceAll(json_string(text), {{"<", "\\u003c"}}); }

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

template <typename Items, typename Describe>
void write_page_list(Output& out, std::string_view name, const Items& items, Describe describe) {
  out.print("\"{}\":[", name);
  for (size_t i = 0; i < items.size(); ++i) out.print("{}{}", i == 0 ? "" : ",", describe(items[i], i));
  out.write("],\n");
}

void write_page_tree(Output& out, const profile::StackProfile& profile) {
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
  write_page_list(out, "names", profile.frames, [](const auto& frame, size_t) { return page_string(frame.name); });
  write_page_list(out, "binaries", binaries, [](std::string_view name, size_t) { return page_string(name); });
  out.print(R"("frames":"{}","nodeCount":{},"nodes":"{}","countCount":{},"counts":"{}")", frames.text(),
            profile.nodes.size(), nodes.text(), profile.counts.size(), counts.text());
}

void write_page_data(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
                     const FlamePageStart& start) {
  constexpr std::string_view root_names[] = {"none", "comm", "cmdline", "thread"};
  const profile::StackProfile::Timeline& timeline = profile.timeline;
  out.print(
      R"({{"title":{},"host":{},"wallTime":{},"noiseLimit":{},"start":{{"measure":{},"roots":"{}","hidesIdle":{}}},)"
      R"("timeline":{{"slices":{},"sliceLength":{},"lead":{},"length":{}}},)",
      page_string(profile.origin.title), page_string(profile.origin.host), profile.origin.wall_time / 1'000'000,
      profile::noise_limit, start.measure, root_names[static_cast<size_t>(start.roots)], start.hides_idle,
      timeline.slices, timeline.slice_length, timeline.first - timeline.start, timeline.last - timeline.first);
  write_page_list(out, "caveats", profile.origin.caveats, [](const auto& text, size_t) { return page_string(text); });
  write_page_list(out, "events", profile.events, [](const profile::StackEvent& event, size_t) {
    return fmt::format(R"({{"isWaiting":{},"isBaseline":{},"usualPeriod":{}}})", event.is_waiting, event.is_baseline,
                       event.samples > 0 ? event.period / event.samples : 0);
  });
  write_page_list(out, "measures", measures, [](const profile::StackMeasure& measure, size_t) {
    std::vector<std::string> rates;
    rates.reserve(measure.rates.size());
    for (const profile::StackRate& rate : measure.rates)
      rates.push_back(fmt::format("[{},{}]", rate.per_period, rate.per_sample));
    return fmt::format(R"({{"name":{},"isTime":{},"rates":[{}]}})", page_string(measure.name), measure.is_time,
                       fmt::join(rates, ","));
  });
  const std::vector<bool> idle = profile::find_threads_that_hardly_ran(profile, start.idle_share);
  write_page_list(out, "threads", profile.threads, [&](const profile::StackThread& thread, size_t i) {
    return fmt::format(R"({{"name":{},"pid":{},"tid":{},"commandLine":{},"hardlyRan":{}}})", page_string(thread.name),
                       thread.pid, thread.tid, page_string(thread.command_line), static_cast<bool>(idle[i]));
  });
  write_page_tree(out, profile);
  out.write("}");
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
