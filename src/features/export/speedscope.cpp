// Speedscope's own format, with one "sampled" profile for each thread.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_string.h"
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
  out.print(R"({{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"sonde","name":{},)"
            R"("activeProfileIndex":0,"shared":{{"frames":[)",
            json_string(profile.origin.title));
  for (const profile::StackFrame& frame : profile.frames) {
    out.print("{}\n{{\"name\":{},\"file\":{}}}", &frame == profile.frames.data() ? "" : ",", json_string(frame.name),
              json_string(frame.binary));
  }
  out.write(R"(]},"profiles":[)");
  std::vector<uint32_t> stack;
  const std::vector<SpeedscopeThread> threads = list_speedscope_threads(profile, measure);
  for (const SpeedscopeThread& listed : threads) {
    const profile::StackThread& thread = *listed.thread;
    const std::string name = fmt::format("{} {}/{}{}{}", thread.name, thread.pid, thread.tid,
                                         thread.command_line.empty() ? "" : ": ", thread.command_line);
    out.print(R"({}{{"type":"sampled","name":{},"unit":"{}","startValue":0,"endValue":{},"weights":[{}],"samples":[)",
              &listed == threads.data() ? "" : ",", json_string(name), measure.is_time ? "nanoseconds" : "none",
              listed.total, fmt::join(listed.weights, ","));
    for (size_t i = 0; i < listed.nodes.size(); ++i) {
      profile.list_frames(listed.nodes[i], stack);
      out.print("{}\n[{}]", i == 0 ? "" : ",", fmt::join(stack, ","));
    }
    out.write("]}");
  }
  out.line("]}");
}

}  // namespace sonde::features
