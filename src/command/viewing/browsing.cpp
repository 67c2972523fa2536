#include "command/viewing/browsing.h"

#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/progress.h"
#include "command/recording_notes.h"
#include "text/header_text.h"

namespace sonde::command {
namespace {

// Settles the options.
Result<std::vector<profile::SampleCounts>> count_for_browser(ReportOptions& options, resolve::Recording& recording,
                                                             Context& context, resolve::Pass pass) {
  SONDE_TRY(options.settle(recording, context));
  const profile::Query counting = SONDE_TRY(options.counting_query(recording, context));
  std::vector<profile::Histogram> histograms = SONDE_TRY(profile::count_samples(recording, counting, std::move(pass)));
  std::vector<profile::SampleCounts> counts;
  counts.reserve(histograms.size());
  for (profile::Histogram& histogram : histograms) counts.emplace_back(std::move(histogram), counting.layout);
  return counts;
}

}  // namespace

std::unique_ptr<tui::Screen> choose_screen(std::optional<bool> wanted, Context& context) {
  if (!wanted.value_or(context.out.is_terminal() && tui::owns_terminal(STDIN_FILENO))) return nullptr;
  Result<std::unique_ptr<tui::Screen>> screen =
      context.out.is_terminal() ? tui::Screen::open() : fail("the output is not a terminal");
  if (screen) return *std::move(screen);
  const Error& error = screen.error();
  if (wanted) context.notes.warn({"printing text instead of opening the browser", error.summary(), error.remedy});
  return nullptr;
}

tui::BrowserSettings browser_settings(std::string_view command, const ReportOptions& options,
                                      const perfdata::Metadata& metadata, tui::Screen& screen) {
  Output header;
  text::print_header(header, metadata, options.extended_header);
  return {.name = fmt::format("sonde {}", command),
          .arrangement = {options.layout.sort},
          .style = options.style,
          .annotation = {.shows_bytes = options.listing.shows_bytes,
                         .shows_samples = options.layout.samples,
                         .shows_period = options.layout.period,
                         .full_paths = options.layout.key_options.full_source_path,
                         .percent_type = options.listing.percent_type},
          .shows_source = options.listing.shows_source,
          .header = header.text(),
          .messages = [&screen] { return screen.guard().messages(); },
          .wake = [&screen] { screen.guard().wake(); }};
}

FunctionLister::FunctionLister(const ReportOptions& options, Notes& notes)
    : options_(options),
      notes_(notes),
      files_(
          [&] {
            store::SourceOptions source = options.listing.source;
            source.symfs = options.input.recording.search.symfs;
            return source;
          }(),
          notes),
      frames_(options.input.recording.demangle) {}

Result<profile::Listing> FunctionLister::list(const profile::CodeStart& code, const resolve::Machine& machine) {
  const auto mode = code.dso->in_kernel() ? perfdata::CpuMode::kernel : perfdata::CpuMode::user;
  const resolve::Function* function = frames_.function(frames_.intern({code.dso, code.offset, mode}));
  if (!function) {
    if (const Error* problem = code.dso->problem()) return Failure(*problem);
    return fail(fmt::format("cannot annotate {:#x} in {}", raw(code.offset), printable(code.dso->path())),
                "neither a symbol nor an unwind entry says where its function starts and ends",
                code.dso->kind() == resolve::Dso::Kind::generated ? "record with --jit" : "install its debug symbols");
  }
  profile::Listing listing = SONDE_TRY(profile::make_listing(
      *function, {frames_, machine, &files_, options_.listing.syntax, options_.input.recording.demangle}));
  for (const Error& warning : listing.warnings) notes_.warn(warning);
  return listing;
}

RecordedProfile::RecordedProfile(const ReportOptions& options, resolve::Recording& recording, tui::Screen& screen,
                                 Context& context)
    : options_(options),
      recording_(recording),
      screen_(screen),
      context_(context),
      real_error_(screen.guard().real_error_fd()),
      lister_(options, context.notes),
      typed_options_(options) {
  progress_notes_.set_verbosity(context.notes.verbosity());
}

Result<std::unique_ptr<RecordedProfile>> RecordedProfile::read(ReportOptions& options, resolve::Recording& recording,
                                                               tui::Screen& screen, Context& context) {
  options.keeps_all_graphs = true;
  std::unique_ptr<RecordedProfile> self(new RecordedProfile(options, recording, screen, context));
  cli::Progress progress(self->progress_notes_, "reading " + options.input.path());
  self->counts_ = SONDE_TRY(
      count_for_browser(options, recording, context, {.progress = std::bind_front(&cli::Progress::update, &progress)}));
  note_caveats(recording, context.notes);
  return self;
}

Result<> RecordedProfile::read_part(const std::string& times) {
  if (!parts_.empty() && parts_.back().options.filter.times == times) return {};
  if (std::error_code ignored; options_.input.path() == "-" || std::filesystem::is_fifo(options_.input.path(), ignored))
    return fail("cannot choose a range of time", "a pipe can be read only once", "give --time, or save it to a file");
  Part part{typed_options_};
  part.options.filter.times = times;
  part.recording = SONDE_TRY(part.options.input.open(context_));
  part.counts = SONDE_TRY(count_for_browser(part.options, *part.recording, context_, {}));
  if (!parts_.empty()) parts_.back().counts.clear();
  parts_.push_back(std::move(part));
  return {};
}

Result<profile::Snapshot> RecordedProfile::arrange(const profile::Arrangement& arrangement) {
  const bool is_part = !arrangement.times.empty();
  if (is_part) SONDE_TRY(read_part(arrangement.times));
  const ReportOptions& options = is_part ? parts_.back().options : options_;
  resolve::Recording& recording = is_part ? *parts_.back().recording : recording_;
  std::vector<profile::SharedCounts> shares;
  for (const profile::SampleCounts& counts : is_part ? parts_.back().counts : counts_) shares.push_back({&counts});
  profile::Snapshot snapshot = SONDE_TRY(profile::make_snapshot(
      shares, SONDE_TRY(options.query_sorted_by(arrangement.sort, recording, context_)), arrangement, recording));
  snapshot.caption = printable(base_name(options_.input.path()));
  shows_part_ = is_part;
  return snapshot;
}

Result<profile::Listing> RecordedProfile::list(const profile::CodeStart& code) {
  return lister_.list(code, (shows_part_ ? *parts_.back().recording : recording_).machine());
}

profile::CodeSamples RecordedProfile::code_samples() const {
  profile::CodeSamples samples;
  for (const profile::SampleCounts& counts : counts_) samples.add(counts.histogram());
  return samples;
}

Result<> RecordedProfile::browse(std::string_view command, std::optional<profile::CodeStart> only) {
  if (!has_samples(recording_)) {
    context_.notes.warn({options_.input.path() + " has no samples", {}, more_samples_remedy});
    return {};
  }
  std::optional<cli::Progress> progress(std::in_place, progress_notes_, "naming functions");
  tui::BrowserSettings settings = browser_settings(command, options_, recording_.metadata(), screen_);
  profile::Snapshot first = SONDE_TRY(arrange(settings.arrangement));
  if (!only) explain_missing_symbols(first.profile.missing_symbols, context_.notes);
  tui::Browser browser(*this, std::move(settings), std::move(first));
  if (only) browser.start_with(SONDE_TRY(list(*only)));
  progress.reset();
  return screen_.show(browser);
}

}  // namespace sonde::command
