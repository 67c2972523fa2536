#include "command/tracepoint_watch.h"

#include "command/record_command.h"
#include "stream/batcher.h"

namespace sonde::command {

Result<Exit> watch_tracepoints(const TracepointWatch& watch, std::span<const std::string> command, Context& context) {
  using Clock = capture::Supervisor::Clock;
  capture::LiveOptions options{.target = watch.target, .names_code = false};
  options.session.sampling.bpf_events = options.session.sampling.build_id_in_maps = false;
  for (const std::string& name : watch.names) options.session.selection.requests.push_back({name});
  // The run's threads use all that is declared before it.
  std::mutex mutex;
  std::unique_ptr<resolve::Recording> recording;
  std::optional<profile::TracepointPass> listeners;
  const resolve::SampleFilter everything;
  const auto take = [&](resolve::Records records, resolve::Worker& worker) {
    for (const perfdata::OrderedRecord& record : records) listeners->take(record, worker, everything);
  };
  const resolve::Pass pass{.take = take, .finish_in_order = [](resolve::Worker&) { return true; }};
  std::optional<stream::Batcher> batcher;
  capture::LiveRun run(options, host_of(context), command);

  SONDE_TRY(run.prepare());
  SONDE_TRY(run.supervise());
  SONDE_TRY(run.open());
  recording = run.make_recording({.threads = 1});
  SONDE_TRY(watch.listen(listeners.emplace(*recording, context.notes), run.events()));
  SONDE_TRY(run.start(batcher.emplace(run.events(), [&](const perfdata::Batch& batch) {
    const std::lock_guard lock(mutex);
    recording->machine().forget_dead(batch.blocks.front().first);
    return recording->take(batch, pass);
  })));
  auto next = watch.interval ? Clock::now() + *watch.interval : Clock::time_point::max();
  while (!context.out.failed() && SONDE_TRY(run.wait({}, next))) {
    if (Clock::now() < next) continue;
    const std::lock_guard lock(mutex);
    watch.show();
    next = Clock::now() + *watch.interval;
  }
  SONDE_TRY(run.stop());
  watch.show();
  if (run.session().has_filled_a_ring())
    context.notes.warn(
        {"some events may be missing", "they came faster than they could be read", "watch fewer threads or CPUs"});
  return run.exit();
}

}  // namespace sonde::command
