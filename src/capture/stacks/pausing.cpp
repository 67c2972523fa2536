// --pause. The kernel samples as usual, and a sample from a pause takes the place of each one in user code. A thread
// that blocks the signal never pauses, and so keeps the kernel's samples. Either way it has as many as its CPU time
// earns.
#include "base/byte_writer.h"
#include "capture/live_run.h"
#include "capture/stacks/thread_pauser.h"
#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

constexpr uint64_t pausing_frequency = 99;

uint64_t period_of(const perfdata::Attr& timer) {
  return timer.freq ? 1'000'000'000 / timer.sample_period : timer.sample_period;
}

class PauseStage : public stream::RecordSink {
 public:
  PauseStage(ThreadPauser& pauser, DeepStacks& stacks, uint32_t event, const StageSlot& slot)
      : pauser_(pauser), stacks_(stacks), event_(event), events_(slot.input), next_(slot.next) {}

  Result<> write(const stream::Chunk& chunk) override {
    Bytes kept;
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      // A later one would move the end of the round past records that are still to come.
      add_pauses_until(events_.time_of(record), kept);
      if (!is_replaced(record)) ByteWriter(kept).append(record.bytes());
    });
    return next_.send(std::move(kept));
  }

  Result<> end_round(double backlog) override { return next_.end_round(backlog); }

  Result<> finish() override {
    pauser_.stop();
    Bytes last;
    add_pauses_until(UINT64_MAX, last);
    SONDE_TRY(next_.send(std::move(last)));
    return next_.finish();
  }

 private:
  struct ThreadCounts {
    uint64_t unanswered = 0;  // The kernel's samples since the last pause.
    uint64_t kept = 0;        // Of those.
    bool has_paused = false;
    uint32_t cpu = 0;
    uint64_t cgroup = 0;
  };

  bool is_replaced(perfdata::Record record) {
    if (record.type() == perfdata::RecordType::exit) threads_.erase(events_.layout(0).origin_of(record).tid);
    perfdata::Sample sample;
    if (record.type() != perfdata::RecordType::sample || events_.index_of(record) != event_ ||
        !events_.layout(event_).decode(record, sample) || sample.cpu_mode() != perfdata::CpuMode::user) {
      return false;
    }
    ThreadCounts& thread = threads_[sample.tid];
    thread.cpu = sample.cpu;
    thread.cgroup = sample.cgroup;
    // The two timers are not in step, and the kernel's has a count for each CPU.
    constexpr uint64_t max_unanswered = 3;
    const bool is_pausing =
        pauser_.has_pause_of(sample.tid) || (thread.has_paused && thread.unanswered < max_unanswered);
    ++thread.unanswered;
    thread.kept += !is_pausing;
    return is_pausing;
  }

  void add_pauses_until(uint64_t time, Bytes& out) {
    for (const ThreadPauser::Pause& pause : pauser_.take_until(time)) {
      ThreadCounts& thread = threads_[pause.moment.tid];
      thread.has_paused = true;
      thread.unanswered = 0;
      // Its signal was blocked, so it comes late, and its time has a sample already.
      if (std::exchange(thread.kept, 0) > 0) continue;
      encode(pause, thread, out);
      stacks_.add(pause.moment, pause.stack);
    }
  }

  void encode(const ThreadPauser::Pause& pause, const ThreadCounts& thread, Bytes& out) const {
    const perfdata::Attr& attr = events_[event_].attr;
    std::vector<uint64_t> registers;
    for (uint64_t left = attr.sample_regs_user; left != 0; left &= left - 1)
      registers.push_back(pause.registers[std::countr_zero(left)]);
    const std::vector<uint64_t> chain = {perfdata::chain_marker::user, pause.moment.pc};
    perfdata::Sample sample;
    static_cast<perfdata::Origin&>(sample) = {
        pause.pid, pause.moment.tid, pause.moment.ended, events_[event_].ids.front(), 0, thread.cpu};
    sample.misc = static_cast<uint16_t>(perfdata::CpuMode::user);
    sample.ip = pause.moment.pc;
    sample.period = period_of(attr);
    sample.cgroup = thread.cgroup;
    sample.callchain = perfdata::Packed(chain);
    sample.user_registers = {pause.abi, attr.sample_regs_user, perfdata::Packed(registers)};
    events_.layout(event_).encode(sample, out);
  }

  ThreadPauser& pauser_;
  DeepStacks& stacks_;
  uint32_t event_;
  const perfdata::EventTable& events_;
  stream::RecordSink& next_;
  absl::flat_hash_map<int32_t, ThreadCounts> threads_;
};

class PausingFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions& options) override {
    return {{0, "pause", &options.pauses,
             "Stop each thread at its samples, for stacks of any depth without privileges; implies -g"}};
  }

  Result<bool> prepare(LiveRun& run) override {
    LiveOptions& options = run.options();
    if (!options.pauses) return false;
    events::Sampling& sampling = options.session.sampling;
    if (run.target().kind == Target::Kind::cpus || run.target().cpus_chosen)
      return fail_usage("--pause needs a command, -p, -t or -u", "it follows threads, not CPUs",
                        "as root, -g alone gives whole stacks");
    if (!options.session.fits_stack_copies)
      return fail_usage("cannot use --pause with --call-graph", "it takes the stacks itself");
    if (sampling.clock_id.value_or(CLOCK_MONOTONIC) != CLOCK_MONOTONIC ||
        (sampling.without_fields & perfdata::sample_field::time))
      return fail_usage("--pause needs the samples' times, by the monotonic clock", {},
                        "leave out -k and --no-timestamp");
    sampling.clock_id = CLOCK_MONOTONIC;
    sampling.default_frequency = pausing_frequency;
    if (options.session.selection.requests.empty()) options.session.selection.requests = {{"cpu-clock"}};
    return true;
  }

  Result<std::vector<perfdata::Event>> change_events(LiveRun& run, const perfdata::EventTable& input) override {
    const auto timer = std::ranges::find_if(input.all(), [](const perfdata::Event& event) {
      return event.attr.type == perfdata::event_type::software &&
             event.attr.config <= perfdata::software_event::task_clock && event.attr.sample_period != 0 &&
             !event.attr.exclude_user && !event.attr.samples(perfdata::sample_field::read);
    });
    if (timer == input.all().end())
      return fail_usage("--pause needs the event cpu-clock or task-clock", "it stops threads by a timer",
                        "leave out -e");
    event_ = timer - input.all().begin();
    run.deep_stacks().expect_copies_of(timer->attr);
    const Target& target = run.session().target();
    const int child = run.workload_pid();
    pauser_.emplace(
        run.kernel(), run.deep_stacks(), run.runtimes(),
        ThreadPauser::Settings{target.kind == Target::Kind::workload ? std::vector<Task>{{child, child}} : target.tasks,
                               run.session().targets().inherit, child, period_of(timer->attr)});
    SONDE_TRY(pauser_->start());
    return {};
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    return stage_.emplace(*pauser_, run.deep_stacks(), event_, slot);
  }

  void set_sampling(bool on) override { pauser_->set_sampling(on); }

 private:
  uint32_t event_ = 0;
  std::optional<ThreadPauser> pauser_;
  std::optional<PauseStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_pausing_feature() { return std::make_unique<PausingFeature>(); }

}  // namespace sonde::capture
