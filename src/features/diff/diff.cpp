// `diff`: what changed between recordings, and whether it is a regression.
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/quantities.h"
#include "command/dump.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/viewing/report_options.h"
#include "command/viewing/view_options.h"
#include "features/diff/branch_difference.h"
#include "features/diff/difference_text.h"
#include "profile/tables/build_tables.h"

namespace sonde::features {
namespace {

Result<Comparison> parse_comparison(std::string_view text) {
  using Kind = Comparison::Kind;
  const std::string name = lower_case(trim(take_until(text, ':')));
  if (name == "wdiff") {
    const std::vector<std::string_view> weights = split_list(text);
    const int64_t first = weights.size() == 2 ? parse_signed(weights[0]).value_or(0) : 0;
    const int64_t second = weights.size() == 2 ? parse_signed(weights[1]).value_or(0) : 0;
    if (first == 0 || second == 0) return cli::bad_value("wdiff needs two weights other than 0", "write wdiff:1,2");
    return Comparison{Kind::weighted, first, second};
  }
  if (name == "delta" && text.empty()) return Comparison{Kind::delta};
  if (name == "delta-abs" && text.empty()) return Comparison{Kind::delta_abs};
  if (name == "ratio" && text.empty()) return Comparison{Kind::ratio};
  return cli::bad_value("it is not a way to compare", "use delta, delta-abs, ratio, wdiff:W1,W2 or cycles");
}

Result<> check_children(const profile::Layout& layout, const perfdata::Metadata& metadata) {
  if (!layout.find_key("symbol")) return fail_usage("--children compares functions", {}, "add sym to --sort");
  const auto has_stacks = [](const perfdata::Event& event) {
    return event.attr.samples(perfdata::sample_field::callchain) || event.attr.sample_stack_user > 0;
  };
  if (std::ranges::any_of(metadata.events.all(), has_stacks)) return {};
  return fail("cannot use --children", printable(metadata.path) + " has no stacks", "record with -g");
}

class Diff : public Command {
 public:
  cli::OptionTable options() override {
    const auto set_limit = [this](std::string_view text) -> Result<> {
      limit_ = cli::parse_percent(trim(text), INFINITY);
      if (!limit_) return cli::bad_value("it is not a percentage such as 5%");
      return {};
    };
    cli::OptionTable reading = input_.table();
    std::erase_if(reading, [](const cli::Option& option) { return option.letter == 'i'; });
    return cli::OptionTable{
               {'c', "compute=HOW", comparison_action(),
                "Compare by delta-abs (the default), delta, ratio or wdiff:W1,W2; or the cycles between recorded "
                "branches"},
               {0, "cycles-hist", &shows_spread_, "With -c cycles, add how much each block's cycles vary"},
               {0, "stream", cli::without_value([this] { branch_unit_ = BranchUnit::stream; }),
                "Compare the hottest series of recorded branches"},
               {0, "fail-above=PERCENT", cli::with_value(set_limit),
                "Exit with 1 if a row or the total grew, beyond noise, by more than this share of the old total"},
               {0, "children", &wanted_.children, "Add what each function calls to its own cost"},
               {0, "wall", &adds_up_wall_time_, "Add up running and waiting, for recordings made with --off-cpu"},
               input_.heap_option(),
               {'b', "baseline-only", &wanted_.baseline_only, "Only rows that the baseline shares with another file"},
               {'p', "period", &style_.periods, "Add each file's sum of periods"},
               {'F', "formula", &style_.formulas, "Add how each figure was computed"},
               {'s', "sort=KEYS", &sort_, "Tell rows apart by these keys of report; dso,sym by default"},
               {'o', "order=N", &order_, "Sort by the comparison with file N, or with 0 by the baseline; 1 by default"},
               {'t', "field-separator=TEXT", &style_.separator, "Put this between columns"},
               {'d', "dsos=LIST", &names_.dsos, "Only samples in these programs and libraries"},
               {'C', "comms=LIST", &names_.comms, "Only samples of these commands"},
               {'S', "symbols=LIST", &names_.symbols, "Only samples in these functions"},
               {0, "pid=LIST", &scope_.pids, "Only samples of these processes"},
               {0, "tid=LIST", &scope_.tids, "Only samples of these threads"},
               {0, "cpu=LIST", &scope_.cpus, "Only samples from these CPUs"},
               {0, "time=SPANS", &times_, "Only samples in these spans, as for report; colons part those of each file"},
               {0, "percentage=BASE", command::percentage_base_action(&wanted_.relative),
                "absolute: of all samples; relative: of those that pass the filters"},
               {'m', "modules", cli::without_value([] {}), "Name the code of kernel modules, as always"},
               command::dump_option(&dumps_),
           } +
           reading;
  }

  cli::OptionTable config_keys() override {
    return {{0, "diff.compute", comparison_action(), "The default of -c"},
            {0, "diff.order", &order_, "The default of -o"}};
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    std::vector<std::string> files(operands.begin(), operands.end());
    if (files.empty()) files = {"perf.data.old"};
    if (files.size() == 1) files.emplace_back("perf.data");
    if (order_ >= files.size())
      return fail_usage(fmt::format("cannot sort by file {}", order_), fmt::format("the last is {}", files.size() - 1));
    if (style_.separator == ".")
      return fail_usage("cannot use '.' for -t", "it stands in for the separator inside names");

    if (dumps_) return dump(files, context);
    if (shows_spread_ && branch_unit_ != BranchUnit::block) return fail_usage("--cycles-hist needs -c cycles");
    if (branch_unit_) return compare_branches(files, context);

    std::vector<ComparedProfile> profiles;
    profiles.reserve(files.size());
    for (const std::string& file : files) profiles.push_back(SONDE_TRY(read_profile(file, context)));
    Difference difference = compare_profiles(profiles, wanted_);
    SONDE_TRY(review(difference, files, context.notes));

    style_.quiet = context.notes.verbosity() < 0;
    if (files.size() > 2 || context.notes.verbosity() > 0) style_.files = files;
    if (!limit_) context.page();
    for (DifferenceTable& table : difference.tables) {
      if (&table != &difference.tables.front() && !style_.quiet) context.out.line();
      sort_difference(table, style_.comparison, order_);
      print_difference(context.out, table, style_);
    }
    if (!limit_) return {};
    // The verdict must not depend on whether anyone reads the table to its end.
    if (const Result<> flushed = context.out.flush(); !flushed && !context.out.reader_left())
      return Failure(flushed.error());
    return judge(difference, files, *limit_, context.notes);
  }

 private:
  Result<Exit> dump(std::span<const std::string> files, Context& context) const {
    for (const std::string& file : files) {
      command::InputOptions each = input_;
      each.input = file;
      SONDE_TRY(command::dump_recording(each, context));
    }
    return {};
  }

  cli::Action comparison_action() {
    return cli::with_value([this](std::string_view text) -> Result<> {
      branch_unit_ = equals_ignoring_case(trim(text), "cycles") ? std::optional(BranchUnit::block) : std::nullopt;
      if (!branch_unit_) style_.comparison = SONDE_TRY(parse_comparison(text));
      return {};
    });
  }

  // Each file in turn, as that takes its part of --time.
  Result<std::shared_ptr<resolve::Recording>> open_next(const std::string& file, Context& context) {
    if (!later_times_) later_times_ = times_;
    scope_.times = times_.find(':') == std::string::npos ? *later_times_ : take_until(*later_times_, ':');
    input_.input = file;
    input_.recording.names_kernel = true;
    return input_.open(context);
  }

  Result<Exit> compare_branches(std::span<const std::string> files, Context& context) {
    if (files.size() > 2 || limit_)
      return fail_usage("-c cycles and --stream compare two recordings, without --fail-above");
    std::vector<RunsByName> sides;
    for (const std::string& file : files) {
      const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(open_next(file, context));
      resolve::FilterOptions wanted = scope_;
      std::tie(wanted.comms, wanted.dsos, wanted.symbols) = std::tie(names_.comms, names_.dsos, names_.symbols);
      const auto filter = SONDE_TRY(resolve::SampleFilter::make(wanted, recording->metadata()));
      sides.push_back(SONDE_TRY(count_branch_runs(*recording, filter, *branch_unit_)));
      command::note_gaps(*recording, context.notes);
    }
    context.page();
    if (branch_unit_ == BranchUnit::block) print_block_difference(context.out, sides[0], sides[1], shows_spread_);
    if (branch_unit_ == BranchUnit::stream) print_stream_difference(context.out, sides[0], sides[1]);
    return {};
  }

  Result<ComparedProfile> read_profile(const std::string& file, Context& context) {
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(open_next(file, context));
    const auto names = SONDE_TRY(resolve::SampleFilter::make(names_, recording->metadata()));
    wanted_.comms = names.comms();
    wanted_.dsos = names.dsos();
    wanted_.symbols = names.symbols();

    profile::Query query{.grouping = profile::Query::Grouping::none,
                         .relative = wanted_.relative,
                         .adds_up_wall_time = adds_up_wall_time_,
                         .inlines = false};
    query.filter = SONDE_TRY(resolve::SampleFilter::make(scope_, recording->metadata()));
    SONDE_TRY(command::settle_wall_time(query, recording->metadata()));
    query.layout = SONDE_TRY(profile::make_layout(
        {.sort = sort_, .default_sort = "dso,symbol", .children = wanted_.children}, *recording, context.notes));
    if (wanted_.children) SONDE_TRY(check_children(query.layout, recording->metadata()));
    for (const profile::SortKey& key : query.layout.keys) {
      if (key.needs_branch || key.event || key.tally)
        return fail_usage(fmt::format("cannot compare by {}", key.heading),
                          "diff has no rows for branches, fields or means");
    }
    if (query.layout.keys.empty()) return fail_usage("--sort names no key", {}, "use keys such as dso,sym");
    SONDE_TRY(add_matching_keys(query.layout, *recording, context.notes));

    std::vector<profile::Histogram> histograms = SONDE_TRY(profile::count_samples(*recording, query));
    if (!command::has_samples(*recording))
      return fail("cannot compare " + printable(file), "it has no samples", command::more_samples_remedy);
    profile::Profile profile = profile::build_tables(std::move(histograms), query, *recording);
    command::note_gaps(*recording, context.notes);
    for (const auto& [dso, share] : profile.missing_symbols) {
      if (share >= 0.01 && dso->problem()) context.notes.warn(*dso->problem());
    }
    return ComparedProfile{&recording->metadata(), &recording->counts(), std::move(query.layout), std::move(profile)};
  }

  Result<> review(const Difference& difference, std::span<const std::string> files, Notes& notes) const {
    const std::string unmatched = printable(fmt::to_string(fmt::join(difference.unmatched_events, ", ")));
    // A check must not pass on the waits alone, with the running unseen.
    const bool has_running = !std::ranges::all_of(difference.tables, &DifferenceTable::is_waiting);
    if (!unmatched.empty() && (difference.tables.empty() || (limit_ && !has_running))) {
      return fail(
          fmt::format("the recordings have no event in common{}", difference.tables.empty() ? "" : " but the waits"),
          fmt::format("only some have {}", unmatched), "record each with the same -e");
    }
    if (!unmatched.empty()) notes.note("not in every recording, and so left out: " + unmatched);
    for (const std::string& remark : difference.remarks) notes.note(remark);
    for (size_t side = 1; side < files.size(); ++side) {
      for (const auto& [old_name, new_name] : difference.renamed[side])
        notes.note(fmt::format("{} in {} is taken to be {}", new_name, printable(files[side]), old_name));
    }
    const auto has_rows = [](const DifferenceTable& table) { return !table.rows.empty(); };
    if (std::ranges::any_of(difference.tables, has_rows)) return {};
    // A mistyped filter must not pass a check for ever after.
    if (limit_) return fail("cannot check for a regression", "no sample passes the filters");
    notes.note("no sample passes the filters");
    return {};
  }

  static Result<Exit> judge(const Difference& difference, std::span<const std::string> files, double limit,
                            Notes& notes) {
    using Verdict = Regression::Verdict;
    std::vector<std::string> certain;
    bool depends_on_lost = false;
    for (const DifferenceTable& table : difference.tables) {
      for (const Regression& growth : find_growth(table, limit)) {
        const std::vector<profile::Measured>& sides = growth.row ? growth.row->sides : table.totals;
        std::string text =
            fmt::format("{} grew from {} to {} of {} in {}, by {:.1f}% of the old total",
                        growth.row ? fmt::to_string(fmt::join(growth.row->cells, " ")) : "the total",
                        amount_text(table, sides[0].period), amount_text(table, sides[growth.side].period),
                        printable(table.event), printable(files[growth.side]), growth.percent);
        depends_on_lost |= growth.verdict == Verdict::depends_on_lost;
        if (growth.verdict == Verdict::certain) {
          certain.push_back(std::move(text));
        } else if (growth.verdict == Verdict::within_noise) {
          notes.warn({text, "that is within sampling noise", "record for longer, or at a higher rate (-F), to tell"});
        }
      }
    }
    if (certain.empty() && depends_on_lost) {
      return fail("cannot compare the recordings", "so many samples were lost that they could change the answer",
                  "record again with larger buffers (-m) or at a lower rate (-F)");
    }
    if (certain.empty()) return {};
    return fail(fmt::format("regression above {}%", limit), fmt::to_string(fmt::join(certain, "; ")));
  }

  command::InputOptions input_;
  bool dumps_ = false;
  resolve::FilterOptions names_, scope_;
  DifferenceOptions wanted_;
  DifferenceStyle style_;
  std::string sort_, times_;
  std::optional<std::string_view> later_times_;
  std::optional<BranchUnit> branch_unit_;
  bool shows_spread_ = false;
  bool adds_up_wall_time_ = false;
  size_t order_ = 1;
  std::optional<double> limit_;
};

}  // namespace

extern const CommandInfo diff_command{"diff", "[OLD [NEW...]]", "Show what changed between recordings",
                                      make_command<Diff>};

}  // namespace sonde::features
