// The end of `top`'s stream: counts the samples as they come, and makes profiles of the recent ones.
#pragma once
#include <atomic>
#include <mutex>

#include "command/viewing/browsing.h"
#include "features/top/recent_samples.h"
#include "features/top/top_options.h"
#include "stream/batcher.h"
#include "tui/profile_source.h"

namespace sonde::features {

class LiveProfile : public tui::ProfileSource, public tui::LiveControls {
 public:
  // Of the latest interval.
  struct Activity {
    double samples_per_second = 0;
    double kernel_percent = 0;
    uint64_t lost = 0;  // Since the start.
  };

  LiveProfile(TopOptions& options, Context& context);
  ~LiveProfile() override { is_frozen_ = true; }
  // Opens the events and starts sampling.
  Result<> start();

  Result<profile::Snapshot> arrange(const profile::Arrangement& arrangement) override;
  std::vector<std::string> counted_keys() const override { return counted_keys_; }
  Result<profile::Listing> list(const profile::CodeStart& code) override;
  void keep(const resolve::Dso& dso) override;
  LiveControls* live() override { return this; }

  Result<> end_interval() override;
  std::chrono::milliseconds interval() const override { return options_.interval; }
  void set_frozen(bool frozen) override { is_frozen_ = frozen; }
  bool decays() const override { return decays_; }
  void set_decays(bool decays) override { decays_ = decays; }
  bool has_ended() const override;

  const perfdata::Metadata& metadata() const { return recording_->metadata(); }
  int ended_fd() const { return run_.session().ended_fd(); }
  Activity activity() const { return activity_; }
  bool is_dummy(uint32_t event) const { return run_.events()[event].attr.is_dummy(); }
  const std::string& target_text() const { return target_text_; }
  std::string rate_text() const;  // Such as "4000Hz".
  // Calls `use` while no samples are being taken in.
  void with_recording(const std::function<void(resolve::Recording&)>& use);
  // Ends the sampling, and says what was lost.
  Result<> finish();

 private:
  using Clock = std::chrono::steady_clock;

  Result<> take(const perfdata::Batch& batch);
  Result<> prepare_counting();
  void measure_activity();
  void forget_dead();
  Result<> drop_the_past();
  void explain_new_missing_symbols(std::vector<profile::MissingSymbols> missing_symbols);

  TopOptions& options_;
  Context& context_;
  std::string target_text_;
  std::vector<std::string> counted_keys_;
  std::atomic<bool> is_frozen_ = false;
  std::atomic<bool> decays_ = true;
  std::mutex kept_mutex_;
  absl::flat_hash_set<const resolve::Dso*> kept_;
  Activity activity_;
  bool has_stopped_ = false;

  std::mutex mutex_;  // For what follows.
  std::unique_ptr<resolve::Recording> recording_;
  profile::Query counting_;
  std::vector<profile::Histogram> histograms_;  // Of the interval that has not ended.
  Clock::time_point interval_start_;
  RecentSamples recent_;
  size_t intervals_ = 0;
  uint64_t latest_time_ = 0;
  uint64_t lost_ = 0;
  uint64_t samples_ = 0;
  command::FunctionLister lister_;
  std::set<std::string> explained_;  // Paths.

  std::optional<stream::Batcher> batcher_;
  capture::LiveRun run_;  // Last, as its threads use the rest.
};

}  // namespace sonde::features
