// The loops that run once a record or once a frame, each on one thread, over a made-up recording.
#include <random>

#include <benchmark/benchmark.h>

#include "features/script/script_formatter.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde {
namespace {

constexpr size_t sample_count = 20'000;
constexpr size_t stack_depth = 24;

// Stacks drawn from 4,096 addresses in one file.
const std::string& recording_path() {
  static const testing::Sandbox folder;
  static const std::string path = [] {
    testing::RecordingBuilder builder({testing::timer_event(perfdata::sample_field::callchain)});
    builder.exec(1, 100, "program").map(2, 100, 0x400000, 0x10000, "/no/such/program");
    std::mt19937_64 random(1);
    std::vector<uint64_t> stack(stack_depth);
    for (uint64_t time = 10; time < 10 + sample_count; ++time) {
      for (uint64_t& address : stack) address = 0x400000 + 16 * (random() % 4096);
      builder.sample(time, 100, stack);
    }
    return builder.write(folder.path("perf.data"));
  }();
  return path;
}

// Times `take` over the recording's records, which form one window, with warm caches.
void time_window(benchmark::State& state, size_t items_per_sample, const auto& make_take) {
  Output messages;
  Notes notes(messages);
  const auto recording = resolve::Recording::open(recording_path(), {.threads = 1}, notes).value();
  const auto repeat = [&](resolve::Records records, resolve::Worker& worker) {
    auto take = make_take(*recording, worker);
    while (state.KeepRunning()) take(records);
  };
  if (!recording->run({.window_bytes = SIZE_MAX, .take = repeat})) state.SkipWithError("the pass failed");
  state.SetItemsProcessed(state.iterations() * sample_count * items_per_sample);
}

void read_records(benchmark::State& state) {
  const std::string& path = recording_path();
  Output messages;
  Notes notes(messages);
  while (state.KeepRunning()) {
    auto reader = perfdata::Reader::open(path, notes).value();
    while (reader.next_batch().value()) continue;
  }
  state.SetItemsProcessed(state.iterations() * sample_count);
}
BENCHMARK(read_records);

void decode_samples(benchmark::State& state) {
  time_window(state, 1, [](resolve::Recording&, resolve::Worker& worker) {
    return [&](resolve::Records records) {
      for (const perfdata::OrderedRecord& record : records) {
        worker.decoder.for_each_sample(record, [](uint32_t, auto& sample) { benchmark::DoNotOptimize(sample.ip); });
      }
    };
  });
}
BENCHMARK(decode_samples);

void resolve_frames(benchmark::State& state) {
  time_window(state, stack_depth, [](resolve::Recording& recording, resolve::Worker& worker) {
    return [&](resolve::Records records) {
      for (const perfdata::OrderedRecord& record : records) {
        worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
          worker.resolver.enter(sample.pid, sample.tid, record.order);
          benchmark::DoNotOptimize(worker.resolver.stack(sample, recording.metadata().events[event].attr));
        });
      }
    };
  });
}
BENCHMARK(resolve_frames);

void print_frames(benchmark::State& state) {
  Output messages;
  Notes notes(messages);
  const store::SourceFiles sources({}, notes);
  features::ScriptPlan plan{.code = {sources, notes}};
  time_window(state, stack_depth, [&](resolve::Recording& recording, resolve::Worker& worker) {
    plan.fields = features::FieldChoice().for_events(recording.metadata(), true).value();
    return
        [formatter = std::make_unique<features::ScriptFormatter>(plan, recording, worker)](resolve::Records records) {
          formatter->chunk().text.clear();
          for (const perfdata::OrderedRecord& record : records) formatter->add(record);
        };
  });
}
BENCHMARK(print_frames);

}  // namespace
}  // namespace sonde
