#include <elf.h>

#include <algorithm>
#include <set>
#include <thread>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/progress.h"
#include "command/dump.h"
#include "command/recording_notes.h"
#include "command/viewing/annotate_options.h"
#include "command/viewing/browsing.h"
#include "command/viewing/view_options.h"
#include "features/annotate/type_listing.h"
#include "image/disassembler.h"
#include "profile/annotation/code_samples.h"
#include "profile/annotation/function_choice.h"
#include "profile/tables/build_tables.h"
#include "profile/tables/tables.h"
#include "text/table_title.h"

namespace sonde::features {
namespace {

struct AnnotatedTable {
  profile::Table table;  // Without rows. Its counts are those of all the functions given.
  std::vector<const profile::SampledFunction*> functions;  // The hottest first.
};

struct RankedFunction {
  const profile::SampledFunction* sampled;
  std::vector<uint64_t> periods;  // By column.
};

bool is_listed_before(const RankedFunction& a, const RankedFunction& b) {
  const auto place = [](const RankedFunction& ranked) {
    const resolve::Function::Identity& function = ranked.sampled->function->identity();
    return std::tie(function.dso->path(), function.dso->identity().build_id, function.offset, function.size);
  };
  return a.periods != b.periods ? a.periods > b.periods : place(a) < place(b);
}

AnnotatedTable fill_table(profile::Table table, std::span<const profile::SampledFunction> functions,
                          std::span<const profile::Weight> totals, double min_percent) {
  std::vector<RankedFunction> ranked;
  for (const profile::SampledFunction& function : functions) {
    RankedFunction each{&function, std::vector<uint64_t>(table.events.size())};
    bool is_shown = false;
    for (const profile::SampledOffset& place : function.places) {
      const size_t column = std::ranges::find(table.events, place.event) - table.events.begin();
      if (column == table.events.size()) continue;
      table.samples += place.hits.samples;
      table.totals[column].period += place.hits.period;
      each.periods[column] += place.hits.period;
      is_shown |= 100 * static_cast<double>(each.periods[column]) >=
                  min_percent * static_cast<double>(totals[place.event].period);
    }
    if (is_shown) ranked.push_back(std::move(each));
  }
  std::ranges::sort(ranked, is_listed_before);
  AnnotatedTable filled{std::move(table)};
  for (const RankedFunction& each : ranked) filled.functions.push_back(each.sampled);
  return filled;
}

// `totals` are by event. Leaves out functions below `min_percent` of them, and tables that then have none.
std::vector<AnnotatedTable> fill_tables(std::vector<profile::Table> tables,
                                        std::span<const profile::SampledFunction> functions,
                                        std::span<const profile::Weight> totals, double min_percent) {
  std::vector<AnnotatedTable> filled;
  for (profile::Table& table : tables) {
    AnnotatedTable one = fill_table(std::move(table), functions, totals, min_percent);
    if (!one.functions.empty()) filled.push_back(std::move(one));
  }
  return filled;
}

// A library's sources can be missing by the hundred, and a kernel's code for every one of its functions.
class ListingTroubles {
 public:
  explicit ListingTroubles(Notes& notes) : notes_(notes) {}

  // For each function: its listing's warnings, or why it has none.
  void add(const Result<std::vector<Error>>& outcome) {
    if (!outcome) return failures_.push_back(outcome.error());
    has_listing_ = true;
    for (const Error& warning : *outcome) {
      if (std::ranges::count(source_files_, warning.what, &Error::what) == 0) source_files_.push_back(warning);
    }
  }

  // Fails only if not one function could be shown.
  Result<> tell() const {
    if (!has_listing_) return Failure(failures_.front());
    const bool tells_all = notes_.verbosity() > 0;
    const size_t files = tells_all ? source_files_.size() : std::min(source_files_.size(), max_source_files);
    for (const Error& warning : std::span(source_files_).first(files)) notes_.warn(warning);
    if (const size_t more = source_files_.size() - files) {
      notes_.note(fmt::format("and {} missing or newer; -v lists them", counted(more, "more source file")));
    }
    std::set<std::string> causes;
    for (const Error& failure : failures_) {
      if (causes.insert(failure.why).second || tells_all) notes_.warn(failure);
    }
    if (const size_t more = failures_.size() - causes.size(); more > 0 && !tells_all) {
      notes_.note(fmt::format("the same goes for {}; -v lists them", counted(more, "more function")));
    }
    return {};
  }

 private:
  static constexpr size_t max_source_files = 5;

  Notes& notes_;
  std::vector<Error> failures_;
  std::vector<Error> source_files_;
  bool has_listing_ = false;
};

Result<profile::CodeSamples> count_code_samples(resolve::Recording& recording, const resolve::SampleFilter& filter,
                                                Notes& notes) {
  const profile::Query query{.filter = filter};
  cli::Progress progress(notes, "reading the samples");
  profile::CodeSamples samples;
  const auto histograms = SONDE_TRY(
      profile::count_samples(recording, query, {.progress = std::bind_front(&cli::Progress::update, &progress)}));
  for (const profile::Histogram& histogram : histograms) samples.add(histogram);

  const resolve::FrameTable& frames = recording.frames();
  recording.pool().for_each_of(frames.size(), [&](size_t index) {
    const resolve::FrameId frame{static_cast<uint32_t>(index)};
    if (filter.accepts(frames[frame].dso)) frames.function(frame);
  });
  return samples;
}

class Annotate : public Command {
 public:
  cli::OptionTable options() override {
    const auto choose_type = [this](std::string_view name) -> Result<> {
      type_name_ = trim(name);
      return {};
    };
    return options_.table() +
           cli::OptionTable{
               command::dump_option(&dumps_),
               {0, "data-type=NAME", cli::with_value(choose_type, cli::Action::Takes::attached_value),
                "Show the members of each type that the samples touch, or of this one"},
               {0, "code-with-type", &marks_types_, "Name the type and member that each instruction touches"},
               {0, "skip-empty", &skips_empty_, "Leave a group's events without samples out of the text"}};
  }
  cli::OptionTable config_keys() override {
    return options_.listing.config_keys() +
           cli::OptionTable{{0, "annotate.show_nr_samples", &options_.style.shows_samples, "As -n"},
                            {0, "annotate.show_total_period", &options_.style.shows_period, "As --show-total-period"},
                            {0, "tui.annotate", &may_browse_, "false: as --stdio"}};
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    SONDE_TRY(settle_options(operands, context));
    if (dumps_) return command::dump_recording(options_.input, context).map([] { return Exit(); });
    // LLVM loads while the recording is read. If it cannot, the first listing says so.
    const std::jthread loader([] { (void)image::Disassembler::make(EM_X86_64); });
    const std::unique_ptr<tui::Screen> screen = command::choose_screen(wants_browser(), context);
    const auto recording = SONDE_TRY(options_.input.open(context));
    const auto filter = SONDE_TRY(resolve::SampleFilter::make(options_.filter, recording->metadata()));
    if (screen) return browse(*recording, filter, *screen, context).map([] { return Exit(); });
    const profile::CodeSamples samples = SONDE_TRY(count_code_samples(*recording, filter, context.notes));
    command::note_gaps(*recording, context.notes);
    SONDE_TRY(choose_tables(*recording, samples, filter, context.notes));
    if (type_name_ || marks_types_) types_ = SONDE_TRY(profile::DataTypes::make(recording->metadata().features));
    context.page();
    SONDE_TRY(type_name_ ? print_types(*type_name_, recording->metadata(), context) : print(*recording, context));
    return {};
  }

 private:
  // The list of the hottest lines is text, and so asks for it.
  std::optional<bool> wants_browser() const {
    if (type_name_ || marks_types_) return false;
    if (options_.view != command::AnnotateOptions::View::automatic)
      return options_.view == command::AnnotateOptions::View::browser;
    return options_.style.lists_hot_lines || !may_browse_ ? std::optional(false) : std::nullopt;
  }

  // It opens on the function if there is one, and else on a table of them.
  Result<> browse(resolve::Recording& recording, const resolve::SampleFilter& filter, tui::Screen& screen,
                  Context& context) {
    command::ReportOptions view{.input = options_.input, .filter = options_.filter, .listing = options_.listing};
    view.layout.samples = options_.style.shows_samples;
    view.layout.period = options_.style.shows_period;
    view.layout.key_options.full_source_path = options_.style.full_paths;
    view.style.min_percent = options_.min_percent;
    view.children = view.graphs = view.branches = false;
    view.group = options_.group;
    view.layout.sort = "dso,sym";
    const auto profile = SONDE_TRY(command::RecordedProfile::read(view, recording, screen, context));
    SONDE_TRY(choose_tables(recording, profile->code_samples(), filter, context.notes));
    if (!options_.symbol) return profile->browse("annotate");
    const resolve::Function::Identity& first = functions_.front().function->identity();
    if (functions_.size() == 1) return profile->browse("annotate", profile::CodeStart{first.dso, first.offset});
    for (const profile::SampledFunction& chosen : functions_) view.filter.symbols.push_back(chosen.function->name());
    view.query.filter = SONDE_TRY(resolve::SampleFilter::make(view.filter, recording.metadata()));
    return profile->browse("annotate");
  }

  Result<> settle_options(std::span<const std::string> operands, const Context& context) {
    if (operands.size() + options_.symbol.has_value() > 1) {
      return fail_usage(fmt::format("unexpected word '{}'", printable(operands.back())),
                        "only one function can be named", "put a name that has spaces in quotes");
    }
    if (!operands.empty()) options_.symbol = operands.front();
    if (options_.symbol && trim(*options_.symbol).empty()) return fail_usage("the name of the function is empty");
    SONDE_TRY(options_.listing.check());
    options_.listing.source.symfs = options_.input.recording.search.symfs;
    options_.input.recording.names_kernel = options_.filter.dsos.empty();
    text::AnnotationStyle& style = options_.style;
    style.is_compact = options_.view == command::AnnotateOptions::View::compact_text;
    style.shows_bytes = options_.listing.shows_bytes;
    style.percent_type = options_.listing.percent_type;
    style.colours = command::uses_colours(options_.colours, context.out);
    return {};
  }

  Result<> choose_tables(const resolve::Recording& recording, const profile::CodeSamples& samples,
                         const resolve::SampleFilter& filter, Notes& notes) {
    const perfdata::Metadata& metadata = recording.metadata();
    if (!command::has_samples(recording)) {
      return fail("nothing to annotate", options_.input.path() + " has no samples", command::more_samples_remedy);
    }
    const auto is_wanted = [&](const resolve::Dso& dso) { return filter.accepts(&dso); };
    functions_ = samples.functions(recording.frames(), is_wanted);
    auto chosen = options_.symbol && !functions_.empty() ? profile::choose_functions(functions_, *options_.symbol)
                                                         : std::move(functions_);
    if (!options_.symbol || !chosen || chosen->empty())
      command::explain_missing_symbols(samples.missing_symbols(recording.frames(), is_wanted), notes);
    functions_ = SONDE_TRY(std::move(chosen));
    if (functions_.empty()) {
      const bool is_filtered = !options_.filter.dsos.empty() || !options_.filter.cpus.empty();
      return fail("nothing to annotate",
                  is_filtered ? "no sample that passes -d and -C lies in a known function"
                              : "no sample lies in a known function",
                  "`sonde report --sort dso,sym` shows where the samples are");
    }

    using Grouping = profile::Query::Grouping;
    const Grouping grouping = !options_.group   ? Grouping::as_recorded
                              : *options_.group ? Grouping::all
                                                : Grouping::none;
    totals_ = samples.totals(metadata.events.size());
    std::vector<profile::Table> tables = profile::empty_tables(metadata, grouping);
    std::vector<bool> is_shown;
    is_shown.reserve(totals_.size());
    for (const profile::Weight& total : totals_) is_shown.push_back(total.samples > 0 || !skips_empty_);
    for (profile::Table& table : tables) profile::drop_unsampled_members(table, is_shown);
    tables_ = fill_tables(std::move(tables), functions_, totals_, type_name_ ? 0 : options_.min_percent);
    if (!tables_.empty()) return {};
    return fail("nothing to annotate", fmt::format("no chosen function has {}% of the samples", options_.min_percent),
                "lower --percent-limit");
  }

  Result<> print_types(const std::string& name, const perfdata::Metadata& metadata, Context& context) const {
    for (const AnnotatedTable& table : tables_) {
      if (tables_.size() > 1) context.out.print("# {}\n", text::events_title(table.table, metadata.events));
      Result<> printed = print_sampled_types(context.out, *types_, table.functions, table.table.events,
                                             {name, options_.min_percent}, options_.style);
      if (tables_.size() == 1) return printed;
      if (!printed) context.notes.warn(printed.error());
    }
    return {};
  }

  void mark_types(profile::Listing& listing) const {
    for (profile::ListingLine& line : listing.lines) {
      if (line.kind != profile::ListingLine::Kind::instruction) continue;
      const profile::TypedAccess& access = types_->at(listing.function, line.offset);
      if (!access.type) continue;
      for (std::string* text : {&line.text, &line.short_text}) *text += "    # data-type: " + access.text();
    }
  }

  Result<> print(resolve::Recording& recording, Context& context) const {
    const store::SourceFiles files(options_.listing.source, context.notes);
    const profile::ListingSources sources{recording.frames(), recording.machine(),
                                          options_.listing.shows_source ? &files : nullptr, options_.listing.syntax,
                                          options_.input.recording.demangle};
    struct Page {
      Result<std::vector<Error>> warnings;
      std::string text;
    };
    std::vector<Page> pages(recording.worker_count());
    ListingTroubles troubles(context.notes);
    std::atomic<bool> is_over = false;
    for (const AnnotatedTable& table : tables_) {
      const auto make = [&](size_t index, size_t worker) {
        pages[worker] = {};
        if (is_over) return;
        auto listing = profile::make_listing(*table.functions[index]->function, sources);
        pages[worker].warnings = listing.map(&profile::Listing::warnings);
        if (!listing) return;
        if (marks_types_) mark_types(*listing);
        profile::Annotation annotation(*std::move(listing));
        annotation.count(table.functions[index]->places, totals_);
        pages[worker].text =
            text::annotation_text(annotation, table.table, recording.metadata().events, options_.style);
      };
      recording.pool().for_each_in_order(table.functions.size(), make, [&](size_t, size_t worker) {
        troubles.add(pages[worker].warnings);
        context.out.write(pages[worker].text);
        is_over = context.out.failed();
      });
    }
    return context.out.flush() ? troubles.tell() : Result<>();
  }

  command::AnnotateOptions options_;
  bool may_browse_ = true;
  bool dumps_ = false, skips_empty_ = false, marks_types_ = false;
  std::optional<std::string> type_name_;
  std::shared_ptr<profile::DataTypes> types_;
  std::vector<profile::SampledFunction> functions_;
  std::vector<profile::Weight> totals_;
  std::vector<AnnotatedTable> tables_;
};

}  // namespace

extern const CommandInfo annotate_command{
    "annotate", "[SYMBOL]", "Show which instructions and lines of a function are hot", make_command<Annotate>};

}  // namespace sonde::features
