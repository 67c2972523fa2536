// `diff`: what changed between recordings, and whether it is a regression.
#include <cmath>

#include <fmt/format.h>

#include "analysis/build_profile.h"
#include "base/text.h"
#include "cli/quantities.h"
#include "commands/input_options.h"
#include "commands/recording_notes.h"
#include "commands/view_options.h"
#include "output/difference_text.h"

namespace sonde::commands {
namespace {

Result<analysis::Comparison> parse_comparison(std::string_view text) {
  using Kind = analysis::Comparison::Kind;
  const std::string name = lower_case(trim(take_until(text, ':')));
  if (name == "wdiff") {
    const std::vector<std::string_view> weights = split_list(text);
    const int64_t first = weights.size() == 2 ? parse_signed(weights[0]).value_or(0) : 0;
    const int64_t second = weights.size() == 2 ? parse_signed(weights[1]).value_or(0) : 0;
    if (first == 0 || second == 0) return cli::bad_value("wdiff needs two weights other than 0", "write wdiff:1,2");
    return analysis::Comparison{Kind::weighted, first, second};
  }
  if (name == "delta" && text.empty()) return analysis::Comparison{Kind::delta};
  if (name == "delta-abs" && text.empty()) return analysis::Comparison{Kind::delta_abs};
  if (name == "ratio" && text.empty()) return analysis::Comparison{Kind::ratio};
  return cli::bad_value(name == "cycles" ? "perf's 'cycles' is not supported" : "it is not a way to compare",
                        "use delta, delta-abs, ratio or wdiff:W1,W2");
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
               {'c', "compute=HOW", cli::parsed_into(&style_.comparison, parse_comparison),
                "Compare by delta-abs (the default), delta, ratio or wdiff:W1,W2"},
               {0, "fail-above=PERCENT", cli::with_value(set_limit),
                "Exit with 1 if a row or the total grew, beyond noise, by more than this share of the old total"},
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
               {0, "percentage=BASE", percentage_base_action(&wanted_.relative),
                "absolute: of all samples; relative: of those that pass the filters"},
           } +
           reading + cli::refused_options("D:dump-raw-trace m:modules cycles-hist stream");
  }

  cli::OptionTable config_keys() override {
    return {{0, "diff.compute", cli::parsed_into(&style_.comparison, parse_comparison), "The default of -c"},
            {0, "diff.order", &order_, "The default of -o"}};
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    std::vector<std::string> files(operands.begin(), operands.end());
    if (files.empty()) files.emplace_back("perf.data.old");
    if (files.size() == 1) files.emplace_back("perf.data");
    if (order_ >= files.size())
      return fail_usage(fmt::format("cannot sort by file {}", order_), fmt::format("the last is {}", files.size() - 1));
    if (style_.separator == ".")
      return fail_usage("cannot use '.' for -t", "it stands in for the separator inside names");

    std::vector<analysis::ComparedProfile> profiles;
    profiles.reserve(files.size());
    std::string_view times = times_;
    for (const std::string& file : files) {
      scope_.times = times_.find(':') == std::string::npos ? times : take_until(times, ':');
      profiles.push_back(SONDE_TRY(read_profile(file, context)));
    }
    analysis::Difference difference = compare_profiles(profiles, wanted_);
    SONDE_TRY(review(difference, files, context.notes));

    style_.quiet = context.notes.verbosity() < 0;
    if (files.size() > 2 || context.notes.verbosity() > 0) style_.files = files;
    if (!limit_) context.page();
    for (analysis::DifferenceTable& table : difference.tables) {
      if (&table != &difference.tables.front() && !style_.quiet) context.out.line();
      sort_difference(table, style_.comparison, order_);
      output::print_difference(context.out, table, style_);
    }
    if (!limit_) return {};
    // The verdict must not depend on whether anyone reads the table to its end.
    if (const Result<> flushed = context.out.flush(); !flushed && !context.out.reader_left())
      return Failure(flushed.error());
    return judge(difference, files, *limit_, context.notes);
  }

 private:
  Result<analysis::ComparedProfile> read_profile(const std::string& file, Context& context) {
    input_.input = file;
    input_.recording.names_kernel = true;
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const auto names = SONDE_TRY(resolve::SampleFilter::make(names_, recording->metadata()));
    wanted_.comms = names.comms();
    wanted_.dsos = names.dsos();
    wanted_.symbols = names.symbols();

    analysis::Query query{.grouping = analysis::Query::Grouping::none, .relative = wanted_.relative};
    query.filter = SONDE_TRY(resolve::SampleFilter::make(scope_, recording->metadata()));
    query.layout =
        SONDE_TRY(analysis::make_layout({.sort = sort_, .default_sort = "dso,symbol"}, *recording, context.notes));
    for (const analysis::SortKey& key : query.layout.keys) {
      if (key.needs_branch || key.event)
        return fail_usage(fmt::format("cannot compare by {}", key.heading), "diff has no rows for branches or fields");
    }
    if (query.layout.keys.empty()) return fail_usage("--sort names no key", {}, "use keys such as dso,sym");
    SONDE_TRY(analysis::add_matching_keys(query.layout, *recording, context.notes));

    std::vector<analysis::Tally> tallies = SONDE_TRY(analysis::tally_samples(*recording, query));
    if (!has_samples(*recording))
      return fail("cannot compare " + printable(file), "it has no samples", more_samples_remedy);
    analysis::Profile profile = analysis::build_profile(std::move(tallies), query, *recording);
    note_gaps(*recording, context.notes);
    for (const auto& [dso, share] : profile.nameless) {
      if (share >= 0.01 && dso->problem()) context.notes.warn(*dso->problem());
    }
    return analysis::ComparedProfile{&recording->metadata(), &recording->counts(), std::move(query.layout),
                                     std::move(profile)};
  }

  Result<> review(const analysis::Difference& difference, std::span<const std::string> files, Notes& notes) const {
    const std::string unmatched = printable(fmt::to_string(fmt::join(difference.unmatched_events, ", ")));
    // A check must not pass on the waits alone, with the running unseen.
    const bool has_running = !std::ranges::all_of(difference.tables, &analysis::DifferenceTable::is_waiting);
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
    const auto has_rows = [](const analysis::DifferenceTable& table) { return !table.rows.empty(); };
    if (std::ranges::any_of(difference.tables, has_rows)) return {};
    // A mistyped filter must not pass a check for ever after.
    if (limit_) return fail("cannot check for a regression", "no sample passes the filters");
    notes.note("no sample passes the filters");
    return {};
  }

  static Result<Exit> judge(const analysis::Difference& difference, std::span<const std::string> files, double limit,
                            Notes& notes) {
    using Verdict = analysis::Regression::Verdict;
    std::vector<std::string> certain;
    bool depends_on_lost = false;
    for (const analysis::DifferenceTable& table : difference.tables) {
      for (const analysis::Regression& growth : find_growth(table, limit)) {
        const std::vector<analysis::Measured>& sides = growth.row ? growth.row->sides : table.totals;
        std::string text = fmt::format("{} grew from {} to {} of {} in {}, by {:.1f}% of the old total",
                                       growth.row ? fmt::to_string(fmt::join(growth.row->cells, " ")) : "the total",
                                       output::amount_text(table, sides[0].period),
                                       output::amount_text(table, sides[growth.side].period), printable(table.event),
                                       printable(files[growth.side]), growth.percent);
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

  InputOptions input_;
  resolve::FilterOptions names_, scope_;
  analysis::DifferenceOptions wanted_;
  output::DifferenceStyle style_;
  std::string sort_, times_;
  size_t order_ = 1;
  std::optional<double> limit_;
};

}  // namespace

extern const CommandInfo diff_command{"diff", "[OLD [NEW...]]", "Show what changed between recordings",
                                      make_command<Diff>};

}  // namespace sonde::commands
