// Stacks of any depth for a plain -g. Where BPF is allowed, a program copies each sample's live stack into rings of its
// own. The sample keeps a small copy, so one whose stack found no room is truncated and not lost.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <fmt/format.h>

#include "capture/live_run.h"
#include "capture/rings/ring_budget.h"
#include "capture/stacks/copy_reader.h"
#include "kernel/stack_copier.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {
namespace {

constexpr size_t max_copy_rings = 128, copy_rings_per_thread = 8;

// Tracepoints and probes take other kinds of program. A precise event's registers are not those of the copy's moment.
bool can_run_copier(const events::PlannedEvent& event) {
  const perfdata::Attr& attr = event.attr;
  const bool is_counter =
      event.is_core || attr.type == perfdata::event_type::hardware || attr.type == perfdata::event_type::software;
  return is_counter && resolve::copies_stacks(attr) && !attr.is_dummy() && attr.precise_ip == 0 &&
         !event.wants_max_precision;
}

class BpfCopier {
 public:
  static Result<std::unique_ptr<BpfCopier>> start(LiveRun& run, double samples_per_second,
                                                  std::optional<kernel::WaitChoice> waits) {
    const size_t count = std::clamp<size_t>(kernel::online_cpus(run.kernel()).size(), 1, max_copy_rings);
    const size_t size = std::clamp<size_t>(std::bit_floor((128 << 20) / count), 2 << 20, 16 << 20);
    auto copier = std::make_unique<BpfCopier>(run);
    copier->object_ = SONDE_TRY(kernel::load_stack_copier(run.kernel(), DeepStacks::max_stack_bytes(samples_per_second),
                                                          count, size, run.notes(), waits));
    copier->stop_ = SONDE_TRY(make_event_fd());
    copier->hurry_fd_ = run.options().session.hurry_fd;
    for (uint32_t index = 0; index < count; ++index) {
      auto ring = SONDE_TRY(copier->object_->add_ring("sonde_rings", index, size, sizeof(StackPageRecord)));
      copier->rings_.push_back(std::make_unique<CopyRing>(std::move(ring), run.deep_stacks(), copier->programs_));
    }
    if (waits) SONDE_TRY(copier->start_choosing_waits(run));
    for (size_t first = 0; first < count; first += copy_rings_per_thread)
      copier->threads_.emplace_back(&BpfCopier::serve, copier.get(), first,
                                    std::min(copy_rings_per_thread, count - first));
    return copier;
  }

  explicit BpfCopier(LiveRun& run) : programs_(run.kernel(), run.runtimes()) {}
  ~BpfCopier() {
    if (stop_) ::eventfd_write(stop_.get(), 1);
  }

  Result<> attach(const char* program, int event_fd) { return object_->attach_to_event(program, event_fd); }

  void skip(int32_t tid, const image::UnreadRange& range) {
    const SkippedRange told{range.start,       range.end,        range.inner_slot,
                            range.inner_value, range.outer_slot, range.outer_value};
    std::ignore =
        object_->update("sonde_skipped", kernel::value_bytes(tid), kernel::value_bytes(told));  // It only saves time.
  }

  void copy_frames_of(int32_t pid, runtimes::FollowedProcess& process) { programs_.add(*object_, pid, process); }

  // Afterwards, every sample that has been written has its copy among the deep stacks.
  void catch_up() {
    const auto now = std::chrono::steady_clock::now();
    const bool tidies = now >= next_tidying_;
    if (tidies) next_tidying_ = now + std::chrono::milliseconds(100);
    for (const auto& ring : rings_) ring->drain(tidies);
  }

  std::string describe_cost() const {
    double copies = 0, pages = 0, nanoseconds = 0;
    for (const auto& ring : rings_) {
      const std::lock_guard lock(ring->mutex);
      copies += ring->reader.totals().copies;
      pages += ring->reader.totals().pages;
      nanoseconds += ring->reader.totals().nanoseconds;
    }
    return fmt::format("BPF copied {:.0f} stacks, on average {:.0f} KB in {:.1f} microseconds", copies,
                       pages * image::stack_page_size / 1024 / std::max(copies, 1.0),
                       nanoseconds / 1000 / std::max(copies, 1.0));
  }

 private:
  struct CopyRing {
    CopyRing(std::unique_ptr<kernel::BpfRing> made, DeepStacks& stacks, WalkedPrograms& programs)
        : ring(std::move(made)), reader(stacks, programs) {}

    CopyReader::Totals drain(bool tidies = false) {
      const std::lock_guard lock(mutex);
      ring->drain([this](ByteSpan record) { reader.take(record); });
      if (tidies) reader.forget_idle_threads();
      return reader.totals();
    }

    std::mutex mutex;
    std::unique_ptr<kernel::BpfRing> ring;
    CopyReader reader;
  };

  Result<> start_choosing_waits(LiveRun& run) {
    // Those that sleep now are to have their wakers too.
    std::vector<Task> tasks = run.target().tasks;
    if (run.target().kind == Target::Kind::workload) tasks = {{run.workload_pid(), run.workload_pid()}};
    for (const Task& task : tasks)
      std::ignore =
          object_->update("sonde_waiters", kernel::value_bytes(task.tid), kernel::value_bytes(WaitingThread{}));
    auto ring = SONDE_TRY(SampleRing::add_to(*object_, "sonde_wait_ring", wait_stack_size, [&run] { run.hurry(); }));
    for (const char* program : kernel::wait_tracepoint_programs) SONDE_TRY(object_->attach(program));
    run.wait_samples() = std::move(ring);
    return {};
  }

  void serve(size_t first, size_t count) {
    ::pthread_setname_np(::pthread_self(), "sonde-stacks");
    ask_to_run_promptly();
    ::setpriority(PRIO_PROCESS, 0, PRIO_MIN);  // Of this thread alone. A ring can fill in a few milliseconds.
    const auto rings = std::span(rings_).subspan(first, count);
    std::vector<pollfd> watched{{stop_.get(), POLLIN}};
    for (const auto& ring : rings) watched.push_back({ring->ring->fd(), POLLIN});
    constexpr uint64_t pages_per_round = 512;
    constexpr std::chrono::milliseconds between_looks_at_programs(10);
    CopyReader::Totals at_last_hurry;
    std::chrono::steady_clock::time_point last_hurry;
    while (::poll(watched.data(), watched.size(), -1) < 0 || watched.front().revents == 0) {
      CopyReader::Totals sum;
      for (const auto& ring : rings) {
        const CopyReader::Totals totals = ring->drain();
        sum.changed_pages += totals.changed_pages;
        sum.new_programs += totals.new_programs;
      }
      // Pages are held until a round ends, and that is also when mappings are looked at.
      const auto now = std::chrono::steady_clock::now();
      const bool has_new_program =
          sum.new_programs != at_last_hurry.new_programs && now - last_hurry >= between_looks_at_programs;
      if (!has_new_program && sum.changed_pages - at_last_hurry.changed_pages < pages_per_round * count) continue;
      at_last_hurry = sum;
      last_hurry = now;
      ::eventfd_write(hurry_fd_, 1);
    }
  }

  WalkedPrograms programs_;
  std::unique_ptr<kernel::BpfObject> object_;
  std::vector<std::unique_ptr<CopyRing>> rings_;
  std::chrono::steady_clock::time_point next_tidying_;
  UniqueFd stop_;
  int hurry_fd_ = -1;
  std::vector<std::jthread> threads_;
};

// Keeps each copy for as long as the stages after it hold its sample, which is until the end of the next round.
class DeepStackStage : public stream::RecordSink {
 public:
  DeepStackStage(DeepStacks& stacks, BpfCopier* copier, const StageSlot& slot)
      : stacks_(stacks), copier_(copier), events_(slot.input), next_(slot.next) {}

  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk,
                              [&](perfdata::Record record) { latest_ = std::max(latest_, events_.time_of(record)); });
    return next_.write(chunk);
  }

  Result<> end_round(double backlog) override {
    // This thread frees the pages. If those that fill them crowd it out, they only get slower, on fresh memory.
    if (copier_ && !std::exchange(has_asked_to_run_, true)) ask_to_run_promptly();
    if (copier_) copier_->catch_up();
    const uint64_t settled = std::exchange(latest_of_last_round_, latest_);
    SONDE_TRY(next_.end_round(backlog));
    stacks_.forget_before(settled);
    return {};
  }

  Result<> finish() override {
    if (copier_) copier_->catch_up();
    return next_.finish();
  }

 private:
  DeepStacks& stacks_;
  BpfCopier* copier_;
  const perfdata::EventTable& events_;
  stream::RecordSink& next_;
  bool has_asked_to_run_ = false;
  uint64_t latest_ = 0, latest_of_last_round_ = 0;
};

class StackCopyingFeature : public CaptureFeature {
 public:
  Result<bool> prepare(LiveRun& run) override {
    LiveOptions& options = run.options();
    if (!options.session.fits_stack_copies) return false;
    const events::Sampling& sampling = options.session.sampling;
    run.deep_stacks().allow_for_cpus(run.target().cpus.size());
    // A copy is matched to its sample by the time, and BPF has only this clock.
    may_copy_ = !options.dry_run && !options.pauses && sampling.clock_id.value_or(CLOCK_MONOTONIC) == CLOCK_MONOTONIC &&
                !(sampling.without_fields & perfdata::sample_field::time);
    return true;
  }

  void add_events(LiveRun& run, events::Plan& plan) override {
    if (std::exchange(may_copy_, false) && (run.options().off_cpu || std::ranges::any_of(plan, can_run_copier))) {
      const Target& target = run.target();
      std::optional<kernel::WaitChoice> waits;
      if (run.options().off_cpu)
        waits = {static_cast<uint64_t>(run.options().wait_threshold.count()),
                 target.kind == Target::Kind::cpus && target.cgroups.empty()};
      auto started = BpfCopier::start(run, stack_copies_per_second(plan), waits);
      if (!started && waits) {
        run.notes().detail("every wait is sampled: " + started.error().summary());
        started = BpfCopier::start(run, stack_copies_per_second(plan), std::nullopt);
      }
      if (!started) run.notes().detail("stacks are copied without BPF: " + started.error().summary());
      if (started) copier_ = *std::move(started);
    }
    if (!copier_) return;
    run.deep_stacks().tell_copier = std::bind_front(&BpfCopier::skip, copier_.get());
    run.deep_stacks().copy_frames_of = std::bind_front(&BpfCopier::copy_frames_of, copier_.get());
    for (events::PlannedEvent& event : plan) {
      event.attr.use_clockid = 1;
      event.attr.clockid = CLOCK_MONOTONIC;
      if (!can_run_copier(event)) continue;
      event.attr.sample_type |= perfdata::sample_field::time;
      event.attr.sample_stack_user = std::min(event.attr.sample_stack_user, copy_beside_bpf);
      event.attr.exclude_callchain_user = 0;
    }
  }

  void events_opened(LiveRun& run, const events::OpenedEvents& opened) override {
    for (const events::OpenedEvent& event : opened.events) {
      if (!copier_ || !can_run_copier(event)) continue;
      run.deep_stacks().expect_copies_of(event.attr);
      const bool begins_waits = run.wait_samples() && event.name.starts_with(perfdata::wait_event_name);
      for (const events::Counter& counter : event.counters) {
        const Result<> attached =
            copier_->attach(begins_waits ? kernel::wait_start_program : kernel::stack_copier_program, counter.fd.get());
        if (attached) continue;
        run.notes().warn({fmt::format("stacks of '{}' will be truncated at {} KB", event.name, copy_beside_bpf >> 10),
                          attached.error().summary(), "use --call-graph dwarf,64512"});
        break;
      }
    }
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    return stage_.emplace(run.deep_stacks(), copier_.get(), slot);
  }

  void explain(LiveRun& run, RunTotals&) override {
    if (copier_) run.notes().detail(copier_->describe_cost());
  }

 private:
  bool may_copy_ = false;
  std::unique_ptr<BpfCopier> copier_;
  std::optional<DeepStackStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_stack_copying_feature() { return std::make_unique<StackCopyingFeature>(); }

}  // namespace sonde::capture
