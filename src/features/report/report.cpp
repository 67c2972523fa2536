#include <sys/mman.h>

#include <map>
#include <mutex>

#include <fmt/format.h>

#include "base/output.h"
#include "base/text.h"
#include "cli/progress.h"
#include "command/dump.h"
#include "command/recording_notes.h"
#include "command/viewing/browsing.h"
#include "command/viewing/view_options.h"
#include "features/report/report_command.h"
#include "profile/tables/build_tables.h"
#include "resolve/machine.h"
#include "text/header_text.h"
#include "text/record_counts.h"

namespace sonde::features {
namespace {

// By process and thread, each event's count.
using ThreadCounts = std::map<std::pair<int32_t, int32_t>, std::map<uint32_t, uint64_t>>;

// Or the text of a long chain of forks would grow with its square.
constexpr size_t deepest_task_indent = 256;

void print_mappings(Output& out, const resolve::AddressSpace& space, size_t indent) {
  for (const resolve::Mapping& mapping : space.last_mappings()) {
    const auto letter = [&](uint32_t bit, char set) { return mapping.protection & bit ? set : '-'; };
    out.print("{:{}}  {:x}-{:x} {}{}{}{} {:08x} {} {}\n", "", indent, raw(mapping.start), raw(mapping.end),
              letter(PROT_READ, 'r'), letter(PROT_WRITE, 'w'), letter(PROT_EXEC, 'x'),
              mapping.flags & MAP_SHARED ? 's' : 'p', raw(mapping.start_offset), mapping.dso->identity().build_id.hex(),
              printable(mapping.dso->path()));
  }
}

// As a tree by parent, and with each process's last mappings if asked.
void print_tasks(Output& out, const resolve::Machine& machine, bool with_mappings) {
  std::vector<resolve::Task> tasks = machine.tasks();
  if (std::ranges::count(tasks, 0, &resolve::Task::tid) == 0)
    tasks.insert(tasks.begin(), {.name = machine.last_name(0)});
  std::multimap<int32_t, const resolve::Task*> children;
  for (const resolve::Task& task : tasks) {
    const bool has_parent =
        task.parent_tid > 0 && std::ranges::binary_search(tasks, task.parent_tid, {}, &resolve::Task::tid);
    children.emplace(has_parent ? task.parent_tid : perfdata::no_task, &task);
  }

  out.line("#      pid      tid     ppid  comm");
  std::vector<std::pair<const resolve::Task*, size_t>> pending;
  const auto adopt = [&](int32_t parent, size_t depth) {
    const auto [first, last] = children.equal_range(parent);
    for (auto child = last; child != first;) pending.emplace_back((--child)->second, depth);
    children.erase(first, last);
  };
  // Reused ids can make parents go round in a circle, so whoever is left over starts a tree too.
  while (!children.empty()) {
    adopt(children.begin()->first, 1);
    while (!pending.empty()) {
      const auto [task, depth] = pending.back();
      pending.pop_back();
      const size_t indent = task->tid == 0 ? 0 : std::min(depth, deepest_task_indent);
      out.print("  {:8} {:8} {:8} |{:{}}{}\n", task->pid, task->tid, task->parent_tid, "", indent,
                printable(*task->name));
      if (with_mappings && task->space && task->pid == task->tid) print_mappings(out, *task->space, 30 + indent);
      if (task->tid != perfdata::no_task) adopt(task->tid, depth + 1);
    }
  }
}

void print_thread_counts(Output& out, const ThreadCounts& counts, const perfdata::EventTable& events) {
  std::map<uint32_t, size_t> widths;  // Of the events that were read.
  size_t pid_width = 3, tid_width = 3;
  for (const auto& [thread, values] : counts) {
    pid_width = std::max(pid_width, fmt::formatted_size("{}", thread.first));
    tid_width = std::max(tid_width, fmt::formatted_size("{}", thread.second));
    for (const auto& [event, value] : values) {
      widths[event] = std::max({widths[event], events[event].name.size(), fmt::formatted_size("{}", value)});
    }
  }
  out.print("# {:>{}}  {:>{}}", "PID", pid_width, "TID", tid_width);
  for (const auto& [event, width] : widths) out.print("  {:>{}}", printable(events[event].name), width);
  out.line();
  for (const auto& [thread, values] : counts) {
    out.print("  {:{}}  {:{}}", thread.first, pid_width, thread.second, tid_width);
    for (const auto& [event, width] : widths)
      out.print("  {:{}}", values.contains(event) ? values.at(event) : 0, width);
    out.line();
  }
}

void print_raw_thread_counts(Output& out, const ThreadCounts& counts, const perfdata::EventTable& events) {
  std::vector<std::array<std::string, 5>> rows{{"PID", "TID", "Name", "Raw", "Count"}};
  for (const auto& [thread, values] : counts) {
    for (const auto& [event, value] : values) {
      rows.push_back({fmt::to_string(thread.first), fmt::to_string(thread.second), printable(events[event].name),
                      fmt::format("{:x}", event), fmt::to_string(value)});
    }
  }
  std::array<size_t, 5> widths{};
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      out.print("{}{:>{}}", i == 0 && &row == rows.data() ? "# " : "  ", row[i], widths[i]);
    out.line();
  }
}

void add_thread_counts(resolve::Records records, const perfdata::EventTable& events, ThreadCounts& counts) {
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
    options_.style.min_percent = options_.style.graph.min_percent = least;
  };
  const cli::OptionTable own = {
      {0, "report.children", &options_.children, "As --children"},
      {0, "report.group", cli::without_value([] {}, [this] { options_.group = false; }), "false: as --no-group"},
      {0, "report.percent-limit", command::percent_action(set_limit), "As --percent-limit"},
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
    SONDE_TRY(command::dump_recording(options_.input, context, !options_.dumps_unsorted));
    return {};
  }
  options_.input.recording.names_kernel = options_.may_name_functions();
  SONDE_TRY(options_.listing.check());
  const bool is_listing = options_.header_only || options_.stats || options_.tasks || options_.mappings;
  options_.input.leaves_traces |= is_listing;
  // These options are about text, and so they ask for it.
  const bool is_text =
      is_listing || options_.header || options_.thread_counts || !options_.style.columns.separator.empty();
  const std::unique_ptr<tui::Screen> screen =
      is_text || !options_.browser.value_or(may_browse_) ? nullptr : command::choose_screen(options_.browser, context);
  const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(options_.input.open(context));
  if (screen) {
    SONDE_TRY(SONDE_TRY(command::RecordedProfile::read(options_, *recording, *screen, context))->browse("report"));
    return {};
  }
  SONDE_TRY(is_listing ? print_listing(*recording, context) : print_profile(*recording, context));
  return {};
}

Result<> ReportCommand::print_listing(resolve::Recording& recording, Context& context) const {
  if (!options_.header_only) SONDE_TRY(recording.run({}));
  context.page();
  if (options_.header || options_.header_only)
    text::print_header(context.out, recording.metadata(), options_.extended_header);
  if (options_.header_only) return {};
  if (options_.stats) {
    text::print_record_counts(context.out, recording.metadata(), recording.counts(), options_.skips_empty);
  } else {
    print_tasks(context.out, recording.machine(), options_.mappings);
  }
  return {};
}

Result<> ReportCommand::print_profile(resolve::Recording& recording, Context& context) {
  SONDE_TRY(options_.settle(recording, context));
  const perfdata::Metadata& metadata = recording.metadata();
  ThreadCounts thread_counts;
  std::mutex thread_counts_mutex;
  std::optional<cli::Progress> progress(std::in_place, context.notes, "reading " + options_.input.path());
  resolve::Pass pass{.progress = std::bind_front(&cli::Progress::update, &*progress)};
  if (options_.thread_counts) {
    pass.take = [&](resolve::Records records, resolve::Worker&) {
      const std::lock_guard lock(thread_counts_mutex);
      add_thread_counts(records, metadata.events, thread_counts);
    };
  }
  std::vector<profile::Histogram> histograms = SONDE_TRY(profile::count_samples(recording, options_.query, pass));
  options_.review(recording.counts());
  const profile::HiddenThreads hidden = profile::hide_idle_threads(histograms, options_.query);
  if (hidden.count > 0) {
    context.notes.note(fmt::format("left out {} that hardly ran, with {:.0f}% of all waiting",
                                   counted(hidden.count, "thread"), 100 * hidden.share_of_waiting));
  }
  progress->announce("naming functions");
  const std::vector<bool> is_sampled = profile::sampled_events(histograms);
  const auto built =
      std::make_shared<profile::Profile>(profile::build_tables(std::move(histograms), options_.query, recording));
  for (profile::Table& table : built->tables) {
    if (options_.skips_empty) profile::drop_unsampled_members(table, is_sampled);
  }
  const profile::Profile& profile = *built;
  context.leftovers.push_back(built);
  progress.reset();

  context.page();
  command::note_caveats(recording, context.notes);
  if ((options_.layout.sort + options_.layout.fields).find("cmdline") != std::string::npos)
    command::note_missing_command_lines(recording, context.notes);
  command::explain_missing_symbols(profile.missing_symbols, context.notes);
  if (options_.header) {
    text::print_header(context.out, metadata, options_.extended_header);
  } else if (!options_.style.quiet) {
    context.out.line("# To display the perf.data header info, please use --header/--header-only options.\n#");
  }
  if (!command::has_samples(recording)) {
    context.notes.warn({options_.input.path() + " has no samples", {}, command::more_samples_remedy});
    return {};
  }
  if (std::ranges::all_of(profile.tables, [](const profile::Table& table) { return table.rows.empty(); })) {
    context.notes.note(options_.total_cycles
                           ? "no branch that passes the filters has its cycles, which take Intel Skylake or later"
                           : "no sample passes the filters");
  }
  text::print_report(context.out, profile, options_.query, options_.style, recording);
  if (options_.thread_counts)
    (options_.raw_thread_counts ? print_raw_thread_counts : print_thread_counts)(context.out, thread_counts,
                                                                                 metadata.events);
  return {};
}

extern const CommandInfo report_command{"report", "[SYMBOL]", "Show where a recording's time went",
                                        make_command<ReportCommand>};

}  // namespace sonde::features
