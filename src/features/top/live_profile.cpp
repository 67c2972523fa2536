#include "features/top/live_profile.h"

#include <poll.h>

#include <fmt/format.h>

#include "command/record_command.h"
#include "command/recording_notes.h"

namespace sonde::features {
namespace {

// One thread keeps up with dozens of CPUs, and each has caches and a histogram of its own.
constexpr size_t max_top_threads = 4;

bool has_fired(int fd) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

LiveProfile::LiveProfile(TopOptions& options, Context& context)
    : options_(options),
      context_(context),
      decays_(!options.zeroes),
      lister_(options.view, context.notes),
      run_(options, command::host_of(context)) {}

Result<> LiveProfile::start() {
  SONDE_TRY(run_.prepare());
  if (options_.stacks_for_scripts) {
    options_.view.graphs = false;
    options_.view.children = options_.view.children.value_or(false);
  }
  SONDE_TRY(run_.open());
  target_text_ = options_.describe_target(run_.target());
  resolve::RecordingOptions settings = options_.view.input.recording;
  SONDE_TRY(resolve::EventSwitches::make(settings.switches, run_.events()));
  settings.threads = std::min(settings.threads, max_top_threads);
  recording_ = run_.make_recording(settings);
  SONDE_TRY(options_.view.settle(*recording_, context_));
  SONDE_TRY(prepare_counting());
  for (const profile::SortKey& key : counting_.layout.keys) {
    if (!key.code) counted_keys_.push_back(key.name);
  }
  interval_start_ = Clock::now();
  return run_.start(batcher_.emplace(run_.events(), std::bind_front(&LiveProfile::take, this)));
}

Result<> LiveProfile::prepare_counting() {
  histograms_.clear();
  counting_ = SONDE_TRY(options_.view.counting_query(*recording_, context_));
  for (size_t i = 0; i < recording_->worker_count(); ++i) histograms_.emplace_back(counting_, *recording_);
  return {};
}

Result<> LiveProfile::take(const perfdata::Batch& batch) {
  const std::lock_guard lock(mutex_);
  for (const perfdata::OrderedRecord& record : batch.side_band) {
    if (record.record.type() != perfdata::RecordType::lost) continue;
    if (const auto lost = perfdata::decode_side_band(record.record, recording_->metadata().events.layout(0)))
      lost_ += std::get<perfdata::LostRecord>(*lost).count;
  }
  latest_time_ = batcher_->settled_time();
  resolve::Pass pass;
  if (is_frozen_) {
    forget_dead();
  } else {
    pass.take = [this](resolve::Records records, resolve::Worker& worker) {
      histograms_[worker.index].add(records, worker);
    };
  }
  return recording_->take(batch, pass);
}

bool LiveProfile::has_ended() const { return has_fired(run_.session().ended_fd()); }

void LiveProfile::keep(const resolve::Dso& dso) {
  const std::lock_guard lock(kept_mutex_);
  kept_.insert(&dso);
}

Result<> LiveProfile::end_interval() {
  // Stopping delivers the last samples, or the error that ended the stream.
  if (!has_stopped_ && (has_ended() || has_fired(run_.session().failed_fd()))) {
    has_stopped_ = true;
    SONDE_TRY(run_.stop());
  }
  if (!has_stopped_) SONDE_TRY(run_.session().follow_hotplug());
  const std::lock_guard lock(mutex_);
  measure_activity();
  std::vector<profile::SampleCounts> counts;
  counts.reserve(histograms_.size());
  for (profile::Histogram& histogram : std::exchange(histograms_, {})) {
    counts.emplace_back(std::move(histogram), counting_.layout);
    histograms_.emplace_back(counting_, *recording_);
  }
  recent_.add_interval(std::move(counts));
  forget_dead();
  // Before the oldest interval goes, as the profile that is on the screen refers to its files.
  ++intervals_;
  if (intervals_ % RecentSamples::max_intervals == 0) SONDE_TRY(drop_the_past());
  recent_.keep_only(decays_ ? RecentSamples::max_intervals : 1);
  return {};
}

void LiveProfile::measure_activity() {
  uint64_t samples = 0, in_kernel = 0;
  for (const profile::Histogram& histogram : histograms_) {
    for (const auto& [key, weight] : histogram.weights.entries()) {
      samples += weight.samples;
      if (recording_->frames()[key.sampled].mode == perfdata::CpuMode::kernel) in_kernel += weight.samples;
    }
  }
  samples_ += samples;
  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double> length = now - std::exchange(interval_start_, now);
  activity_ = {static_cast<double>(samples) / std::max(length.count(), 1e-3),
               samples ? 100.0 * static_cast<double>(in_kernel) / static_cast<double>(samples) : 0, lost_};
}

// A thread is still sampled for a moment after its exit.
void LiveProfile::forget_dead() {
  constexpr uint64_t second = 1'000'000'000;
  if (latest_time_ > second) recording_->machine().forget_dead({latest_time_ - second});
}

Result<> LiveProfile::drop_the_past() {
  absl::flat_hash_set<const resolve::Dso*> in_use = recent_.compact_frames(*recording_);
  if (const std::lock_guard lock(kept_mutex_); !kept_.empty()) in_use.insert(kept_.begin(), kept_.end());
  recording_->machine().forget_unused_files(std::move(in_use));
  return prepare_counting();  // Some keys remember the functions and texts that they have met.
}

Result<profile::Snapshot> LiveProfile::arrange(const profile::Arrangement& arrangement) {
  const std::lock_guard lock(mutex_);
  profile::Query query = SONDE_TRY(options_.view.query_sorted_by(arrangement.sort, *recording_, context_));
  profile::Snapshot snapshot =
      SONDE_TRY(profile::make_snapshot(recent_.parts(), std::move(query), arrangement, *recording_));
  snapshot.caption = fmt::format("{}, {:.0f} samples/s, {:.0f}% kernel", target_text_, activity_.samples_per_second,
                                 activity_.kernel_percent);
  if (lost_ > 0) snapshot.caption += fmt::format(", {} lost", lost_);
  explain_new_missing_symbols(snapshot.profile.missing_symbols);
  return snapshot;
}

// Each file once, and only so many: a build machine runs new programs all day.
void LiveProfile::explain_new_missing_symbols(std::vector<profile::MissingSymbols> missing_symbols) {
  constexpr double min_share = 0.05;
  constexpr size_t max_files = 20;
  std::erase_if(missing_symbols, [&](const profile::MissingSymbols& entry) {
    return entry.share < min_share || explained_.size() >= max_files || !explained_.insert(entry.dso->path()).second;
  });
  command::explain_missing_symbols(missing_symbols, context_.notes);
}

Result<profile::Listing> LiveProfile::list(const profile::CodeStart& code) {
  const std::lock_guard lock(mutex_);
  profile::Listing listing = SONDE_TRY(lister_.list(code, recording_->machine()));
  for (const profile::ListingLine& line : listing.lines) {
    if (line.callee && line.callee->identity().dso) keep(*line.callee->identity().dso);
  }
  return listing;
}

std::string LiveProfile::rate_text() const {
  const perfdata::Attr& attr = run_.events()[0].attr;
  return fmt::format("{}{}", attr.sample_period, attr.freq ? "Hz" : "");
}

void LiveProfile::with_recording(const std::function<void(resolve::Recording&)>& use) {
  const std::lock_guard lock(mutex_);
  use(*recording_);
}

Result<> LiveProfile::finish() {
  is_frozen_ = true;
  if (!has_stopped_) SONDE_TRY(run_.stop());
  if (lost_ > 0) context_.notes.warn(capture::explain_live_loss(lost_, samples_, run_.session().has_filled_a_ring()));
  capture::RunTotals totals{samples_, lost_};
  run_.explain(totals);
  return {};
}

}  // namespace sonde::features
