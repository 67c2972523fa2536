// Speedscope's own format, with one "sampled" profile for each thread.
#include <fmt/format.h>

#include "base/json_writer.h"
#include "features/export/exporters.h"

namespace sonde::features {
namespace {

struct SpeedscopeThread {
  const profile::StackThread* thread = nullptr;
  std::vector<uint32_t> nodes;
  std::vector<double> weights;
  double total = 0;

  void add(uint32_t node, double weight) {
    if (weight == 0) return;
    if (nodes.empty() || nodes.back() != node) {
      nodes.push_back(node);
      weights.push_back(0);
    }
    weights.back() += weight;
    total += weight;
  }
};

// The busiest first.
std::vector<SpeedscopeThread> list_speedscope_threads(const profile::StackProfile& profile,
                                                      const profile::StackMeasure& measure) {
  std::vector<SpeedscopeThread> threads(profile.threads.size());
  if (!suits_speedscope_in_order(profile)) {
    for (const profile::StackCount& count : profile.counts) threads[count.thread].add(count.node, measure.of(count));
  } else {
    for (size_t i = 0; i < profile.samples.size(); ++i) {
      for (const profile::TimedSample& sample : profile.samples[i]) threads[i].add(sample.node, measure.of(sample));
    }
  }
  for (size_t i = 0; i < threads.size(); ++i) threads[i].thread = &profile.threads[i];
  std::erase_if(threads, [](const SpeedscopeThread& thread) { return thread.nodes.empty(); });
  std::ranges::stable_sort(threads, std::greater(), &SpeedscopeThread::total);
  return threads;
}

}  // namespace

bool suits_speedscope_in_order(const profile::StackProfile& profile) {
  constexpr size_t max_samples = 200'000;
  size_t samples = 0;
  for (const auto& own : profile.samples) samples += own.size();
  return samples <= max_samples;
}

void write_speedscope(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure) {
  JsonWriter json;
  json.begin_object().member("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.member("exporter", "sonde").member("name", profile.origin.title).member("activeProfileIndex", 0);
  json.key("shared").begin_object().key("frames").array(profile.frames, [&](const profile::StackFrame& frame) {
    json.new_line().begin_object().member("name", frame.name).member("file", frame.binary).end_object().send(out);
  });
  std::vector<uint32_t> stack;
  json.end_object().key("profiles").array(list_speedscope_threads(profile, measure), [&](const auto& listed) {
    const profile::StackThread& thread = *listed.thread;
    const std::string name = fmt::format("{} {}/{}{}{}", thread.name, thread.pid, thread.tid,
                                         thread.command_line.empty() ? "" : ": ", thread.command_line);
    json.begin_object().member("type", "sampled").member("name", name);
    json.member("unit", measure.unit == profile::StackUnit::count ? "none" : profile::unit_name(measure.unit))
        .member("startValue", 0)
        .member("endValue", listed.total);
    json.key("weights").array(listed.weights).key("samples").array(listed.nodes, [&](uint32_t node) {
      profile.list_frames(node, stack);
      json.new_line().array(stack).send(out);
    });
    json.end_object();
  });
  json.end_object().send_line(out);
}

}  // namespace sonde::features
