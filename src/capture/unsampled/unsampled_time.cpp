#include "capture/unsampled/unsampled_time.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/live_run.h"

namespace sonde::capture {
namespace {

using Unit = perfdata::Unsampled::Unit;

constexpr std::chrono::seconds count_reading_interval(1);
constexpr auto count_settling_time = 3 * Drain::usual_interval;

std::optional<Unit> unit_of_cpu_time(const perfdata::Attr& attr) {
  if (attr.sample_period == 0) return std::nullopt;
  if (attr.type == perfdata::event_type::software && attr.config <= perfdata::software_event::task_clock)
    return Unit::nanoseconds;
  // On a hybrid machine the upper half names the type of core.
  if (attr.type == perfdata::event_type::hardware && static_cast<uint32_t>(attr.config) == 0) return Unit::cycles;
  return std::nullopt;
}

class UnsampledStage : public stream::RecordSink {
 public:
  UnsampledStage(const Session& session, stream::RecordSink& next);

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;

  const perfdata::Unsampled& total() const { return total_; }
  uint64_t threads() const { return threads_; }  // That began during the recording.

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<uint64_t> read_count() const;
  Result<> account(uint64_t counted, int64_t min_missed);

  const Session& session_;
  stream::RecordSink& next_;
  std::vector<bool> is_accounted_;         // By event.
  std::vector<perfdata::Sample> samples_;  // One for each event, to decode into.
  uint64_t sampled_ = 0;                   // The sum of their periods.
  uint64_t latest_time_ = 0;
  uint64_t threads_ = 0;
  std::optional<uint64_t> count_;  // Read a moment ago; its samples may still be on their way.
  Clock::time_point settled_at_, next_reading_;
  perfdata::Unsampled total_;
};

UnsampledStage::UnsampledStage(const Session& session, stream::RecordSink& next)
    : session_(session),
      next_(next),
      samples_(session.events().size()),
      next_reading_(Clock::now() + count_reading_interval),
      total_{.unit = unit_of_cpu_time(session.events()[0].attr).value()} {
  // The first event, and its twins on other types of core.
  std::set<uint64_t> core_types;
  for (const perfdata::Event& event : session.events().all()) {
    is_accounted_.push_back(unit_of_cpu_time(event.attr) == total_.unit &&
                            core_types.insert(event.attr.config >> 32).second);
  }
}

Result<> UnsampledStage::write(const stream::Chunk& chunk) {
  const perfdata::EventTable& events = session_.events();
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    latest_time_ = std::max(latest_time_, events.time_of(record));
    threads_ += record.type() == perfdata::RecordType::fork;
    if (record.type() != perfdata::RecordType::sample) return;
    const uint32_t index = events.index_of(record);
    if (index >= events.size() || !is_accounted_[index] || !events.layout(index).decode(record, samples_[index]))
      return;
    sampled_ += events[index].attr.freq ? samples_[index].period : events[index].attr.sample_period;
  });
  return next_.write(chunk);
}

// As it goes, so that each file of a series has its part, and so has that of a recorder that is killed.
Result<> UnsampledStage::end_round(double backlog) {
  constexpr double slight_backlog = 0.01;
  constexpr int min_rest_per_reading = 500;  // Thousands of threads take their time to read.
  const Clock::time_point now = Clock::now();
  if (count_ && now >= settled_at_ && backlog < slight_backlog) {
    SONDE_TRY(account(*std::exchange(count_, std::nullopt), total_.missed));
  } else if (!count_ && now >= next_reading_) {
    count_ = read_count();
    settled_at_ = Clock::now() + count_settling_time;
    next_reading_ =
        now + std::max<Clock::duration>(count_reading_interval, (Clock::now() - now) * min_rest_per_reading);
  }
  return next_.end_round(backlog);
}

Result<> UnsampledStage::finish() {
  if (const auto counted = read_count()) SONDE_TRY(account(*counted, 0));
  return next_.finish();
}

std::optional<uint64_t> UnsampledStage::read_count() const {
  uint64_t sum = 0;
  for (size_t index = 0; index < is_accounted_.size(); ++index) {
    if (!is_accounted_[index]) continue;
    const events::OpenedEvent& event = session_.opened().events[index];
    for (const events::Counter& counter : event.counters) {
      const auto read = session_.read(event, counter);
      if (!read) return std::nullopt;
      sum += read->value;
    }
  }
  return sum;
}

// Before the end, `sampled_` has samples from after the count too, so the difference is only a lower bound.
Result<> UnsampledStage::account(uint64_t counted, int64_t min_missed) {
  const int64_t missed = std::max(static_cast<int64_t>(counted - sampled_), min_missed);
  const perfdata::Unsampled news{counted - std::min(counted, total_.counted), missed - total_.missed, total_.unit};
  if (news.counted == 0 && news.missed == 0) return {};
  total_.add(news);
  Bytes record;
  perfdata::encode_unsampled(news, {.pid = 0, .tid = 0, .time = latest_time_, .cpu = 0}, session_.events().layout(0),
                             record);
  return next_.send(std::move(record));
}

class UnsampledTimeFeature : public CaptureFeature {
 public:
  // The periods of a CPU run on from thread to thread.
  Result<bool> prepare(LiveRun& run) override {
    return run.options().is_recorded && run.target().kind != Target::Kind::cpus;
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    const perfdata::Attr& attr = slot.input[0].attr;
    const bool has_periods = !attr.freq || attr.samples(perfdata::sample_field::period);
    return has_periods && unit_of_cpu_time(attr) ? stage_.emplace(run.session(), slot.next) : slot.next;
  }

  void explain(LiveRun& run, RunTotals& totals) override {
    if (!stage_ || !stage_->total().matters() || totals.is_last_of_series) return;
    run.notes().warn(explain_unsampled(
        stage_->total(), {run.events()[0].attr.exclude_kernel != 0, stage_->threads(), totals.samples, totals.lost}));
    totals.has_explained_silence = true;
  }

 private:
  std::optional<UnsampledStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_unsampled_time_feature() { return std::make_unique<UnsampledTimeFeature>(); }

Error explain_unsampled(const perfdata::Unsampled& unsampled, const UnsampledClues& clues) {
  constexpr uint64_t many_threads = 20;
  const auto missed = static_cast<double>(unsampled.missed);
  const bool is_time = unsampled.unit == perfdata::Unsampled::Unit::nanoseconds;
  const std::string what = fmt::format(
      "{} ({:.0f}%) has no samples",
      is_time ? fmt::format("{:.2f} s of CPU time", missed / 1e9) : fmt::format("the work of {:.0f} cycles", missed),
      100 * unsampled.share());
  // A timer runs on while the thread is in the kernel. A counter does not.
  const bool has_kernel_time = clues.is_user_only && is_time;
  if (static_cast<double>(clues.lost) * 2 > unsampled.share() * static_cast<double>(clues.lost + clues.samples))
    return {what, "its samples were lost"};
  if (clues.threads >= many_threads) {
    return {what,
            fmt::format("a thread is first sampled after it has run for a whole period, and there were {}{}",
                        counted(clues.threads, "thread"), has_kernel_time ? "; nor was the kernel sampled" : ""),
            "sample more often with -F, or use -a, which samples by CPU"};
  }
  if (has_kernel_time) return {what, "the kernel was not sampled"};
  return {what, "the kernel took none then, as when it throttles sampling or a virtual machine is kept waiting"};
}

}  // namespace sonde::capture
