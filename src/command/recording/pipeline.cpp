#include "command/recording/pipeline.h"

#include <sys/eventfd.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/file_identity.h"
#include "base/lost_pages.h"
#include "base/text.h"
#include "capture/binaries/mapping_annotator.h"
#include "command/recording/opening_features.h"
#include "command/recording_notes.h"
#include "command/typed_command.h"
#include "events/sample_settings.h"
#include "image/vdso.h"

namespace sonde::command {
namespace {

// As much as perf's buffers keep under --overwrite.
constexpr uint64_t held_bytes_per_ring = 512 << 10;
// All that happened before a request has been drained after one more round, and put in order after two more.
constexpr uint32_t rounds_before_asked_switch = 3;

// The events once their stack copies have become call chains. Those of --call-graph dwarf stay copies.
Result<std::vector<perfdata::Event>> unwound_events(const perfdata::EventTable& opened, const RecordOptions& options,
                                                    size_t users_events, kernel::Kernel& kernel) {
  std::vector<perfdata::Event> events = opened.all();
  const std::optional<std::string>& names = options.session.sampling.user_registers;
  const uint64_t wanted_registers = names ? SONDE_TRY(events::parse_registers(kernel.architecture(), *names)) : 0;
  const uint64_t argument = uint64_t{1} << capture::first_argument_register(kernel);
  for (size_t i = options.session.fits_stack_copies ? 0 : users_events; i < events.size(); ++i)
    events[i].attr = resolve::unwound_attr(events[i].attr, i < users_events ? wanted_registers : argument);
  return events;
}

capture::FollowedThreads followed_threads(const capture::Target& target) {
  capture::FollowedThreads followed{.only_if_sampled = !target.cgroups.empty()};
  if (target.kind != capture::Target::Kind::tasks) return followed;
  followed.at_start.emplace(target.tasks.size());
  std::ranges::transform(target.tasks, followed.at_start->begin(), &capture::Task::tid);
  std::ranges::sort(*followed.at_start);
  return followed;
}

capture::SampledFiles::Which listed_files(const RecordOptions& options) {
  return options.all_build_ids ? capture::SampledFiles::Which::all : capture::SampledFiles::Which::sampled;
}

}  // namespace

Result<std::unique_ptr<RecordPipeline>> RecordPipeline::start(const capture::Session& session,
                                                              perfdata::OutputFile file, const RecordOptions& options,
                                                              int workload_pid, std::span<const std::string> command,
                                                              Context& context) {
  std::unique_ptr<RecordPipeline> pipeline(new RecordPipeline(session, options, context));
  pipeline->full_.reset(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!pipeline->full_) return fail_errno("cannot start recording", errno, "raise the limit on open files: ulimit -n");
  SONDE_TRY(pipeline->connect_stages(std::move(file), command));
  if (pipeline->command_lines_) pipeline->command_lines_->expect(workload_pid, command);
  pipeline->switch_at_ = Clock::now() + options.switching.interval;
  return pipeline;
}

Result<> RecordPipeline::connect_stages(perfdata::OutputFile file, std::span<const std::string> command) {
  kernel::Kernel& kernel = context_.kernel;
  const perfdata::EventTable& opened = session_.events();
  const auto waits = options_.off_cpu ? std::optional(capture::WaitEvents::find(kernel, opened)) : std::nullopt;
  const std::vector<perfdata::Event> unwound =
      SONDE_TRY(unwound_events(opened, options_, waits ? waits->switches : opened.size(), kernel));
  unwound_events_ = perfdata::EventTable(unwound);
  stored_events_ =
      perfdata::EventTable(waits ? waits->stored(unwound, options_.session.sampling.context_switches) : unwound);
  perfdata::Features features = SONDE_TRY(opening_features(session_, stored_events_.all(), context_));
  features.set_command_line(options_.command_lines ? context_.command_line
                                                   : typed_without_arguments(context_, command));

  capture::SeriesOptions series{.switches = options_.switching.is_on,
                                .stamps_names = options_.stamps_names,
                                .max_files = options_.switching.max_files,
                                .max_bytes = options_.max_bytes,
                                .compression_level = options_.compression_level};
  if (options_.overwrite)
    series.held_bytes = options_.session.ring_bytes.value_or(held_bytes_per_ring) * session_.ring_count();
  if (!options_.no_build_ids && !options_.no_build_id_cache) {
    cache_.emplace(capture::CacheFiller::Options{context_.buildid_dir, series.switches, listed_files(options_)},
                   binaries_, jit_files_, context_.notes);
  }
  entrance_ = &files_.emplace(std::move(file), stored_events_, features, series,
                              std::bind_front(&RecordPipeline::begin_file, this),
                              std::bind_front(&RecordPipeline::complete_file, this));
  SONDE_TRY(files_->start());

  const capture::FollowedThreads followed = followed_threads(session_.target());
  if (waits) {
    entrance_ = &waits_.emplace(kernel, unwound_events_, stored_events_, *waits, followed, *entrance_);
    if (const auto shortfall = waits->shortfall(kernel)) context_.notes.warn(*shortfall);
  }
  if (options_.session.fits_stack_copies || waits || series.switches || options_.overwrite) {
    const auto kept_file = std::bind_front(&capture::BinaryKeeper::kept_descriptor, &binaries_);
    entrance_ = &unwinding_.emplace(opened, unwound_events_, store::SearchOptions{.buildid_dir = context_.buildid_dir},
                                    kept_file, context_.notes, *entrance_);
    unwinding_->learn(features);
  }
  if (waits && !followed.only_if_sampled) entrance_ = &sleepers_.emplace(kernel, opened, *waits, followed, *entrance_);
  if (options_.command_lines) entrance_ = &command_lines_.emplace(kernel, opened, session_.targets(), *entrance_);
  if (capture::UnsampledStage::applies_to(session_)) entrance_ = &unsampled_.emplace(session_, *entrance_);
  entrance_ = &keeping_.emplace(opened, binaries_, &jit_files_, *entrance_);
  keeping_->follow_exits();
  read_lost_file_pages_as_zeros();
  return {};
}

Result<> RecordPipeline::commit() {
  SONDE_TRY(files_->file().commit(context_.notes));
  is_committed_ = true;
  return {};
}

void RecordPipeline::set_sampling(bool on) {
  if (waits_) waits_->set_sampling(on);
}

Result<> RecordPipeline::end_round(double backlog) {
  SONDE_TRY(entrance_->end_round(backlog));
  if (cache_) cache_->end_round(files_->sink());
  if (files_->is_full()) {
    ::eventfd_write(full_.get(), 1);
    return {};
  }
  return options_.switching.is_on && is_committed_ && is_switch_due() ? switch_file() : Result<>();
}

bool RecordPipeline::is_switch_due() {
  if (rounds_to_switch_ == 0 && is_switching()) {
    switches_awaited_ = switches_asked_;
    rounds_to_switch_ = rounds_before_asked_switch + 1;
  }
  if (rounds_to_switch_ > 0) {
    --rounds_to_switch_;
    return rounds_to_switch_ == 0;
  }
  const RecordOptions::Switching& switching = options_.switching;
  if (switching.interval.count() != 0 && Clock::now() >= switch_at_) {
    // In step with the start, without catching up after a stall.
    switch_at_ += switching.interval * (1 + (Clock::now() - switch_at_) / switching.interval);
    return true;
  }
  return switching.bytes != 0 && files_->fresh_bytes() >= switching.bytes;
}

Result<> RecordPipeline::switch_file() {
  if (waits_) SONDE_TRY(waits_->cut_open_waits());
  announce(SONDE_TRY(close_file()));
  SONDE_TRY(files_->open_next_file(context_.notes));
  jit_files_.drop_ended();
  if (capture::BpfStage* bpf = session_.bpf_programs()) bpf->forget_unloaded();
  release_unused_files();
  switches_done_ = switches_awaited_;
  return {};
}

// The unwinder holds on to every file that it has met, so it starts afresh from what still runs. That costs it the
// tables that it has loaded, and so waits until there is something to gain.
void RecordPipeline::release_unused_files() {
  constexpr size_t spare_files = 32;
  constexpr std::chrono::minutes longest_interval(10);
  if (binaries_.size() < files_after_release_ + files_after_release_ / 4 + spare_files &&
      Clock::now() < last_release_ + longest_interval) {
    return;
  }
  const Bytes living = files_->ledger().replay();
  binaries_.keep_only(living, stored_events_.layout(0));
  unwinding_->restart(living);
  files_after_release_ = binaries_.size();
  last_release_ = Clock::now();
}

void RecordPipeline::begin_file(capture::FileSink& sink, const perfdata::OutputFile& file) {
  sink.annotate_with(capture::MappingAnnotator(binaries_, jit_files_, stored_events_.layout(0)));
  if (cache_) cache_->begin_file(file);
}

Result<capture::FileSeries::Finished> RecordPipeline::close_file() {
  capture::FileSeries::Finished file = SONDE_TRY(files_->close_file());
  if (cache_ && file.deleted_oldest) cache_->end_oldest_file(*file.deleted_oldest);
  return file;
}

Result<> RecordPipeline::complete_file(capture::FileSink& sink) {
  warn_of_losses(sink.stats());
  if (const capture::BpfStage* bpf = session_.bpf_programs()) bpf->describe(sink.writer().features());
  if (options_.no_build_ids) return sink.close({});
  std::vector<perfdata::BuildIdEntry> files = sink.sampled_files().files(listed_files(options_));
  if (cache_) cache_->end_file(files, sink.stats().samples);
  for (perfdata::BuildIdEntry& file : files) {
    if (file.path != image::vdso_name) continue;
    if (const auto vdso = image::open_own_vdso()) file.build_id = (*vdso)->build_id();
  }
  keeping_->complete_build_ids(files);
  std::ranges::copy(jit_files_.copies(capture::JitKeeper::Whose::containers), std::back_inserter(files));
  return sink.close(files);
}

Result<> RecordPipeline::close() {
  const Result<capture::FileSeries::Finished> closed = close_file();
  if (cache_) cache_->finish();  // What was written before a failure can be read too.
  const capture::FileSeries::Finished file = SONDE_TRY(closed);
  note_gaps();
  announce(file);
  if (waits_ && waits_->waits_written() > 0)
    context_.notes.detail(fmt::format("{} in all", counted(waits_->waits_written(), "wait")));
  return {};
}

// As notes: a warning is remembered so that it is not repeated, and a series of files has no end of these.
void RecordPipeline::warn_of_losses(const capture::StreamStats& stats) {
  const auto warn = [this](const Error& loss) {
    if (!options_.switching.is_on) return context_.notes.warn(loss);
    context_.notes.note(fmt::format("{}; {}", loss.summary(), loss.remedy));
  };
  if (const uint64_t lost = stats.lost()) {
    Error loss = explain_live_loss(lost, stats.samples, session_.has_filled_a_ring());
    if (options_.off_cpu) loss.remedy = "some waits are missing or lack a stack; " + loss.remedy;
    warn(loss);
  }
  if (stats.throttles > 0) {
    warn({fmt::format("the kernel paused sampling {}", counted(stats.throttles, "time")),
          "samples came faster than kernel.perf_event_max_sample_rate allows", "sample less often with -F or -c"});
  }
}

void RecordPipeline::note_gaps() {
  Notes& notes = context_.notes;
  if (files_->is_full()) notes.note("stopped, as the file has reached --max-size");
  if (unsampled_ && unsampled_->total().matters() && !options_.switching.is_on) {
    const capture::StreamStats& stats = files_->sink().stats();
    notes.warn(explain_unsampled(unsampled_->total(), {stored_events_[0].attr.exclude_kernel != 0,
                                                       unsampled_->threads(), stats.samples, stats.lost()}));
    has_explained_silence_ = true;
  }
  if (const auto warning = left_out_.explain()) {
    notes.warn(*warning);
    has_explained_silence_ = true;
  }
  if (const auto line = unwinding_ ? resolve::describe_truncation(unwinding_->stats()) : std::nullopt)
    notes.note(*line);
  const auto silent =
      jit_files_.silent_runtimes(files_->sink().sampled_files().files(capture::SampledFiles::Which::sampled));
  if (!silent.empty() && !options_.jit) {
    notes.note(
        fmt::format("{} did not name the functions of its programs; start it under 'sonde record --jit' to see them",
                    fmt::join(silent, " and ")));
  }
  if (command_lines_ && command_lines_->missed() > 0) {
    notes.detail(fmt::format("{} of {} ended before their command lines could be read", command_lines_->missed(),
                             counted(command_lines_->programs(), "program")));
  }
}

void RecordPipeline::announce(const capture::FileSeries::Finished& file) {
  const bool is_surprising =
      file.samples == 0 && !options_.switching.is_on && !files_->is_full() && !has_explained_silence_;
  const std::string_view hint =
      is_surprising                         ? "\n  the target hardly ran or ended too soon, or the event did not occur"
      : waits_ && !options_.switching.is_on ? "\n  'sonde report --wall' adds up running and waiting"
                                            : "";
  if (names_descriptor(files_->file().path()))
    return context_.notes.note(fmt::format("took {}{}", counted(file.samples, "sample"), is_surprising ? hint : ""));
  context_.notes.note(fmt::format("wrote {} to {} ({:.3f} MB){}", counted(file.samples, "sample"), file.name,
                                  static_cast<double>(file.bytes) / (1 << 20), hint));
}

}  // namespace sonde::command
