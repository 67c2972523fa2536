#include "capture/live_run.h"

#include <sys/eventfd.h>

#include <fmt/format.h>

#include "capture/files/machine_features.h"

namespace sonde::capture {

CaptureFeatures make_all_features() {
  CaptureFeatures features;
#define FEATURE(name) features.push_back(make_##name##_feature());
#include "capture/features.inc"
#undef FEATURE
  return features;
}

cli::OptionTable LiveOptions::feature_options() {
  cli::OptionTable table;
  for (const auto& feature : features) std::ranges::move(feature->options(*this), std::back_inserter(table));
  return table;
}

Result<> LiveRun::prepare() {
  // A dry run without a target is planned as for a command, which needs no privilege.
  target_ = SONDE_TRY(resolve_target(kernel(), options_.target, !command_.empty() || options_.dry_run, notes()));
  hurry_ = SONDE_TRY(make_event_fd());
  options_.session.hurry_fd = hurry_.get();
  for (CaptureFeatures& offered = options_.features; !offered.empty(); offered.pop_back()) {
    if (SONDE_TRY(offered.back()->prepare(*this))) features_.insert(features_.begin(), std::move(offered.back()));
  }
  options_.session.adjust_plan = [this, own = options_.session.adjust_plan](events::Plan& plan) {
    if (own) own(plan);
    const size_t before = plan.size();
    for (const auto& feature : features_) feature->add_events(*this, plan);
    added_events_ = plan.size() - before;
  };
  options_.session.on_opened = [this](const events::OpenedEvents& opened) {
    for (const auto& feature : features_) feature->events_opened(*this, opened);
  };
  return {};
}

Result<> LiveRun::supervise(WorkloadOptions settings) {
  supervisor_ = SONDE_TRY(Supervisor::start());
  if (command_.empty()) return {};
  for (const auto& feature : features_) feature->prepare_workload(settings);
  workload_ = SONDE_TRY(Workload::start_held(command_, *supervisor_, settings));
  return {};
}

Result<> LiveRun::define_markers() {
  return markers_.define(options_.session.selection.requests, {target_, command_, host_.buildid_dir}, kernel(),
                         notes());
}

Result<> LiveRun::open() {
  SONDE_TRY(define_markers());
  session_ = SONDE_TRY(Session::open(kernel(), options_.session, target_, workload_pid(), notes()));
  if (!session_->traces().empty() && !options_.is_recorded)
    return fail_usage("cannot show a hardware trace live", {}, "use 'sonde record', and then report or script");
  tables_ = {&session_->events()};
  for (const auto& feature : features_) {
    std::vector<perfdata::Event> changed = SONDE_TRY(feature->change_events(*this, events()));
    tables_.push_back(changed.empty() ? &events() : &changed_tables_.emplace_back(std::move(changed)));
  }
  header_ = describe_machine(kernel());
  header_.set_text(perfdata::Feature::version, fmt::format("7.2.sonde-{}", host_.version));
  if (const auto groups = session_->opened().groups(); !groups.empty()) header_.set_groups(groups);
  describe_event_needs(kernel(), events().all(), header_);
  return describe_tracepoints(kernel(), events().all(), header_);
}

resolve::LiveSources LiveRun::live_sources() {
  return {std::bind_front(&BinaryKeeper::kept_descriptor, &binaries_),
          std::bind_front(&DeepStacks::find, &deep_stacks_), std::bind_front(&DeepStacks::skip, &deep_stacks_),
          options_.script_frames && options_.session.fits_stack_copies ? &runtimes_ : nullptr};
}

std::unique_ptr<resolve::Recording> LiveRun::make_recording(resolve::RecordingOptions options) {
  options.search.buildid_dir = host_.buildid_dir;
  return resolve::Recording::live({.events = events(), .groups = session_->opened().groups(), .features = header_},
                                  options, live_sources(), notes());
}

Result<> LiveRun::start(stream::RecordSink& sink) {
  stream::RecordSink* entrance = &sink;
  for (size_t i = features_.size(); i > 0; --i)
    entrance = &features_[i - 1]->add_stage(*this, {*tables_[i - 1], *tables_[i], *entrance});
  // CPUs are sampled only once what runs on them has been described.
  const bool samples_at_once = !options_.session.starts_paused;
  if (target_.kind != Target::Kind::cpus) tell_of_sampling(samples_at_once);
  SONDE_TRY(session_->start(*entrance));
  if (target_.kind == Target::Kind::cpus) tell_of_sampling(samples_at_once);
  return workload_ ? workload_->release() : Result<>();
}

Result<bool> LiveRun::wait(std::span<pollfd> watched, Supervisor::Clock::time_point deadline) {
  using Wake = Supervisor::Wake;
  constexpr std::chrono::milliseconds cpu_check_interval(500);
  std::vector<pollfd> all(watched.begin(), watched.end());
  all.insert(all.end(), {{session_->failed_fd(), POLLIN}, {session_->ended_fd(), POLLIN}});
  const Wake wake =
      supervisor_->wait(workload_.get(), std::min(deadline, Supervisor::Clock::now() + cpu_check_interval), all);
  std::ranges::copy(std::span(all).first(watched.size()), watched.begin());
  if (wake == Wake::stop_signal || wake == Wake::workload_ended) return false;
  if (wake == Wake::deadline) SONDE_TRY(session_->follow_hotplug());
  return std::ranges::none_of(std::span(all).subspan(watched.size()), &pollfd::revents);
}

void LiveRun::hurry() const { ::eventfd_write(hurry_.get(), 1); }

void LiveRun::tell_of_sampling(bool on) {
  for (const auto& feature : features_) feature->set_sampling(on);
}

Result<> LiveRun::set_sampling(bool on) {
  tell_of_sampling(on);
  return session_->set_sampling(on);
}

Result<> LiveRun::stop() {
  workload_had_ended_ = workload_ && workload_->has_ended();
  tell_of_sampling(false);
  return session_->stop();
}

void LiveRun::explain(RunTotals& totals) {
  for (const auto& feature : features_) feature->explain(*this, totals);
}

Exit LiveRun::exit() const {
  if (const int signal = supervisor_->stop_signal()) return Exit::by_signal(signal);
  if (!workload_had_ended_) return {};
  workload_->note_fatal_signal(notes());
  return {workload_->exit_status()};
}

}  // namespace sonde::capture
