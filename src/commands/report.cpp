#include <mutex>

#include <fmt/format.h>

#include "analysis/build_profile.h"
#include "base/text.h"
#include "cli/progress.h"
#include "commands/browsing.h"
#include "commands/dump.h"
#include "commands/recording_notes.h"
#include "commands/report_command.h"
#include "commands/view_options.h"
#include "output/header_text.h"
#include "output/record_counts.h"
#include "output/task_text.h"

namespace sonde::commands {
namespace {

void add_thread_counts(resolve::Records records, const perfdata::EventTable& events, output::ThreadCounts& counts) {
  for (const perfdata::OrderedRecord& record : records) {
    if (record.record.type() != perfdata::RecordType::read || record.event >= events.size()) continue;
    const auto decoded = perfdata::decode_side_band(record.record, events.layout(record.event));
    if (!decoded) continue;
    const auto& read = std::get<perfdata::ReadRecord>(*decoded);
    for (size_t i = 0; i < read.counters.size(); ++i) {
      const uint32_t event = events.index_of_id(read.counters[i].id);
      counts[{read.pid, read.tid}][event == perfdata::EventTable::unknown ? record.event : event] +=
          read.counters[i].value;
    }
  }
}

}  // namespace

cli::OptionTable ReportCommand::config_keys() {
  const auto set_limit = [this](double least) {
    options_.style.least_percent = options_.style.graph.least_percent = least;
  };
  const cli::OptionTable own = {
      {0, "report.children", &options_.children, "As --children"},
      {0, "report.group", cli::without_value([] {}, [this] { options_.group = false; }), "false: as --no-group"},
      {0, "report.percent-limit", percent_action(set_limit), "As --percent-limit"},
      {0, "report.sort_order", &options_.usual_sort, "The default of --sort"},
      {0, "tui.report", &may_browse_, "false: as --stdio"},
  };
  return own + options_.config_keys();
}

Result<Exit> ReportCommand::run(std::span<const std::string> operands, Context& context) {
  if (operands.size() > 1)
    return fail_usage(fmt::format("unexpected word '{}'", operands[1]), "only one symbol can be named");
  if (!operands.empty()) options_.query.symbol_part = operands.front();
  if (options_.dump) {
    SONDE_TRY(dump_recording(options_.input, context));
    return {};
  }
  options_.input.recording.names_kernel = options_.may_name_functions();
  SONDE_TRY(options_.listing.check());
  const bool is_listing = options_.header_only || options_.stats || options_.tasks || options_.mappings;
  // These options are about text, and so they ask for it.
  const bool is_text =
      is_listing || options_.header || options_.thread_counts || !options_.style.columns.separator.empty();
  const std::unique_ptr<tui::Screen> screen =
      is_text || !options_.browser.value_or(may_browse_) ? nullptr : choose_screen(options_.browser, context);
  const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(options_.input.open(context));
  if (screen) {
    SONDE_TRY(SONDE_TRY(RecordedProfile::read(options_, *recording, *screen, context))->browse("report"));
    return {};
  }
  SONDE_TRY(is_listing ? print_listing(*recording, context) : print_profile(*recording, context));
  return {};
}

Result<> ReportCommand::print_listing(resolve::Recording& recording, Context& context) const {
  if (!options_.header_only) SONDE_TRY(recording.run({}));
  context.page();
  if (options_.header || options_.header_only)
    output::print_header(context.out, recording.metadata(), options_.extended_header);
  if (options_.header_only) return {};
  if (options_.stats) {
    output::print_record_counts(context.out, recording.metadata(), recording.counts());
  } else {
    output::print_tasks(context.out, recording.machine(), options_.mappings);
  }
  return {};
}

Result<> ReportCommand::print_profile(resolve::Recording& recording, Context& context) {
  SONDE_TRY(options_.settle(recording, context));
  const perfdata::Metadata& metadata = recording.metadata();
  output::ThreadCounts thread_counts;
  std::mutex thread_counts_mutex;
  std::optional<cli::Progress> progress(std::in_place, context.notes, "reading " + metadata.path);
  resolve::Pass pass{.progress = std::bind_front(&cli::Progress::update, &*progress)};
  if (options_.thread_counts) {
    pass.take = [&](resolve::Records records, resolve::Worker&) {
      const std::lock_guard lock(thread_counts_mutex);
      add_thread_counts(records, metadata.events, thread_counts);
    };
  }
  std::vector<analysis::Tally> tallies = SONDE_TRY(analysis::tally_samples(recording, options_.query, pass));
  options_.review(recording.counts());
  const analysis::HiddenThreads hidden = analysis::hide_idle_threads(tallies, options_.query);
  if (hidden.count > 0) {
    context.notes.note(fmt::format("left out {} that hardly ran, with {:.0f}% of all waiting",
                                   counted(hidden.count, "thread"), 100 * hidden.share_of_waiting));
  }
  progress->announce("naming functions");
  const auto built =
      std::make_shared<analysis::Profile>(analysis::build_profile(std::move(tallies), options_.query, recording));
  const analysis::Profile& profile = *built;
  context.leftovers.push_back(built);
  progress.reset();

  context.page();
  note_caveats(recording, context.notes);
  if ((options_.layout.sort + options_.layout.fields).find("cmdline") != std::string::npos)
    note_missing_command_lines(recording, context.notes);
  explain_nameless(profile.nameless, context.notes);
  if (options_.header) {
    output::print_header(context.out, metadata, options_.extended_header);
  } else if (!options_.style.quiet) {
    context.out.line("# To display the perf.data header info, please use --header/--header-only options.\n#");
  }
  if (!has_samples(recording)) {
    context.notes.warn({metadata.path + " has no samples", {}, more_samples_remedy});
    return {};
  }
  if (std::ranges::all_of(profile.tables, [](const analysis::Table& table) { return table.rows.empty(); })) {
    context.notes.note("no sample passes the filters");
  }
  output::print_report(context.out, profile, options_.query, options_.style, recording);
  if (options_.thread_counts) output::print_thread_counts(context.out, thread_counts, metadata.events);
  return {};
}

extern const CommandInfo report_command{"report", "[SYMBOL]", "Show where a recording's time went",
                                        make_command<ReportCommand>};

}  // namespace sonde::commands
