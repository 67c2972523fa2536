#include "resolve/preloading.h"

#include <absl/container/flat_hash_set.h>

namespace sonde::resolve {
namespace {

perfdata::Window spread_window(const perfdata::Batch& batch) {
  perfdata::Window window;
  for (size_t i = 0; i < batch.blocks.size(); i += batch.blocks.size() / blocks_to_preload + 1)
    window.blocks.push_back(&batch.blocks[i]);
  return window;
}

}  // namespace

Result<std::jthread> start_preloading(const perfdata::Batch& batch, Pass::Preload wanted, Recording& recording) {
  const perfdata::EventTable& events = recording.metadata().events;
  const FrameTable& frames = recording.frames();
  std::vector<FrameId> chosen;
  absl::flat_hash_set<FrameId> seen;
  // Opening a file, and naming any other kind of code, reads what the next batch changes.
  const auto choose = [&](FrameId frame) {
    const Dso* dso = frames[frame].dso;
    if (dso && dso->kind() == Dso::Kind::file && seen.insert(frame).second && dso->image()) chosen.push_back(frame);
  };

  // The workers would count these samples twice.
  const auto scout = std::make_unique<Worker>(0, events, nullptr, recording.machine(), recording.frames());
  for (const perfdata::OrderedRecord& record : SONDE_TRY(scout->reader.read(spread_window(batch), events))) {
    scout->decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
      scout->resolver.enter(sample.pid, sample.tid, record.order);
      choose(scout->resolver.sampled_frame(sample));
      if (wanted.stacks) std::ranges::for_each(scout->resolver.stack(sample, events[event].attr).frames, choose);
    });
  }
  return std::jthread([&frames, wanted, chosen = std::move(chosen)](const std::stop_token& stop) {
    for (auto frame = chosen.begin(); frame != chosen.end() && !stop.stop_requested(); ++frame) {
      frames.function(*frame);
      if (wanted.sources) frames.sites(*frame);
    }
  });
}

}  // namespace sonde::resolve
