#include "command/viewing/stack_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/regex.h"
#include "cli/choice.h"
#include "cli/progress.h"
#include "cli/quantities.h"
#include "command/recording_notes.h"
#include "command/typed_command.h"
#include "text/folded_text.h"

namespace sonde::command {
namespace {

Result<profile::Query::NameTest> compile_caller_pattern(const std::string& pattern) {
  const auto regex = Regex::compile(pattern);
  if (!regex)
    return fail_usage(fmt::format("cannot use '{}' for --parent", pattern), "it is not an extended regular expression");
  return std::bind_front(&Regex::is_found_in, *regex);
}

bool records_stacks(const perfdata::Event& event) {
  return event.attr.samples(perfdata::sample_field::callchain) || event.attr.sample_stack_user > 0;
}

std::optional<Error> explain_truncated_stacks(const profile::StackProfile& profile) {
  uint64_t all = 0, truncated = 0;
  uint32_t node = 0;
  bool is_cut = false;
  for (const profile::StackCount& count : profile.counts) {
    for (; node < count.node; ++node) {
      const profile::StackProfile::Node& next = profile.nodes[node + 1];
      if (next.parent == 0) is_cut = profile.frames[next.frame].name == "[truncated]";
    }
    all += count.samples;
    truncated += is_cut ? count.samples : 0;
  }
  if (truncated * 1000 <= all) return std::nullopt;
  return Error{
      fmt::format("{:.1f}% of stacks are truncated", 100.0 * static_cast<double>(truncated) / static_cast<double>(all)),
      "they start at [truncated], so their outer callers get too little",
      "record with plain -g, as root or with --pause; sonde then names the cause of any that remain"};
}

}  // namespace

Result<> StackOptions::choose_heap_view(std::string_view text) {
  event = perfdata::heap_event_names.at(static_cast<size_t>(SONDE_TRY(parse_heap_view(text))));
  return {};
}

cli::OptionTable StackOptions::table() {
  using Roots = profile::StackRoots;
  const auto set_idle_share = [this](std::string_view text) -> Result<> {
    const auto percent = cli::parse_percent(text);
    if (!text.empty() && !percent) return cli::bad_value("it is not a percentage");
    idle_share = percent ? *percent / 100 : profile::usual_idle_share;
    return {};
  };
  return input.table() +
         cli::OptionTable{
             {0, "heap=VIEW",
              cli::with_value(std::bind_front(&StackOptions::choose_heap_view, this),
                              cli::Action::Takes::attached_value),
              "Weigh stacks by bytes of the heap: live (what was held at the end, the default), peak or allocated"},
             {'c', "comms=LIST", &filter.comms, "Only samples of these commands"},
             {'d', "dsos=LIST", &filter.dsos, "Only samples in these programs and libraries"},
             {'S', "symbols=LIST", &filter.symbols, "Only samples in these functions"},
             {0, "symbol-filter=TEXT", &query.symbol_part, "Only samples in functions whose names hold this text"},
             {0, "pid=LIST", &filter.pids, "Only samples of these processes"},
             {0, "tid=LIST", &filter.tids, "Only samples of these threads"},
             {'C', "cpu=LIST", &filter.cpus, "Only samples from these CPUs, such as 0-3,8"},
             {0, "time=SPANS", &filter.times,
              "Only samples in START,STOP (seconds), in 0%-10%, or in 10%/2, the second tenth"},
             {'p', "parent=REGEX", &caller_pattern, "Only stacks with a function that matches"},
             {'x', "exclude-other", &needs_caller, ""},
             {'U', "hide-unresolved", &query.hide_unresolved, "Only entries that have a symbol"},
             {0, "hide-idle=PERCENT", cli::with_value(set_idle_share, cli::Action::Takes::attached_value),
              "Leave out threads that ran for less than 1% of their time, or this much"},
             {0, "max-stack=N", &query.max_stack, "Use only the innermost N frames of each stack"},
             {0, "inline", &query.inlines, "Show inlined functions (the default)"},
             {0, "root=KIND",
              cli::choice<Roots>(&roots, {{"comm", Roots::command},
                                          {"cmdline", Roots::command_line},
                                          {"thread", Roots::thread},
                                          {"none", Roots::none}}),
              "Start each stack of a graph or of folded text with its comm (the default), cmdline or thread, or with "
              "none"},
             {0, "cmdline", &details.command_lines, "Include processes' arguments, which can hold passwords"},
             {0, "weight=KIND",
              cli::choice<Weight>(&weight, {{"samples", Weight::samples}, {"period", Weight::period}}),
              "What folded text counts: samples or period. By default samples, unless their periods differ"},
             {0, "mark-kinds", &marks_kinds,
              "In folded text, end kernel, inlined and JIT frames with _[k], _[i] and _[j]"},
         };
}

Result<ReadStacks> StackOptions::read_recording(const std::string& path, Context& context) const {
  profile::Query settled = query;
  settled.heap_views = {perfdata::HeapView::live, perfdata::HeapView::peak, perfdata::HeapView::allocated};
  if (caller_pattern || needs_caller)
    settled.caller = SONDE_TRY(compile_caller_pattern(caller_pattern.value_or(profile::KeyOptions().parent_pattern)));
  InputOptions source = input;
  source.input = path;
  source.recording.names_kernel = true;
  const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(source.open(context));
  const perfdata::Metadata& metadata = recording->metadata();
  if (std::ranges::count(perfdata::heap_event_names, event) && !perfdata::HeapEvents::of(metadata.events))
    return fail("cannot show the heap", metadata.path + " was recorded without --heap", "use 'sonde record --heap'");
  const TypedCommand typed(context.catalog, metadata.features.command_line(), wants_command_lines());
  settled.filter = SONDE_TRY(resolve::SampleFilter::make(filter, metadata));

  std::optional<cli::Progress> progress(std::in_place, context.notes, "reading " + metadata.path);
  profile::CollectedStacks collected = SONDE_TRY(profile::collect_stacks(
      *recording, std::move(settled), {details.marks_waiting, typed.has_arguments(), details.lists_places},
      {.progress = std::bind_front(&cli::Progress::update, &*progress)}));
  progress.reset();

  profile::StackProfile::Origin& origin = collected.profile.origin;
  if (std::string title = typed.title(); !title.empty()) origin.title = std::move(title);
  origin.caveats = list_caveats(*recording);
  origin.code_caveats = list_missing_symbols(collected.missing_symbols, false);
  if (const auto cut = explain_truncated_stacks(collected.profile)) origin.code_caveats.push_back(*cut);
  note_caveats(*recording, context.notes);
  explain_missing_symbols(collected.missing_symbols, context.notes);
  if (!has_samples(*recording)) {
    context.notes.warn({"the recording has no samples", {}, more_samples_remedy});
  } else if (collected.profile.counts.empty()) {
    context.notes.note("no sample passes the filters");
  } else if (std::ranges::none_of(metadata.events.all(), records_stacks)) {
    context.notes.note("the recording has no stacks, so each sample is one frame; record with -g");
    origin.code_caveats.push_back({"the recording has no stacks", "each sample is one frame", "record with -g"});
  }
  if (roots == profile::StackRoots::command_line) note_missing_command_lines(*recording, context.notes);
  return ReadStacks{std::move(collected.profile), recording, std::move(collected.places)};
}

Result<> StackOptions::check_suits_folded(std::string_view path) const {
  const std::pair<bool, std::string_view> uses[] = {{!filter.comms.empty(), "--comms"},
                                                    {!filter.dsos.empty(), "--dsos"},
                                                    {!filter.symbols.empty(), "--symbols"},
                                                    {!query.symbol_part.empty(), "--symbol-filter"},
                                                    {!filter.pids.empty(), "--pid"},
                                                    {!filter.tids.empty(), "--tid"},
                                                    {!filter.cpus.empty(), "--cpu"},
                                                    {!filter.times.empty(), "--time"},
                                                    {caller_pattern || needs_caller, "--parent"},
                                                    {query.hide_unresolved, "--hide-unresolved"},
                                                    {idle_share.has_value(), "--hide-idle"},
                                                    {query.max_stack != SIZE_MAX, "--max-stack"},
                                                    {!query.inlines, "--no-inline"}};
  for (const auto& [is_used, option] : uses) {
    if (is_used) {
      return fail_usage(fmt::format("cannot use {} on '{}'", option, path), "it holds folded stacks, not a recording",
                        "give the option when the stacks are folded, or choose their lines with grep");
    }
  }
  return {};
}

void StackOptions::hide_idle_threads(profile::StackProfile& profile, Notes& notes) const {
  if (!idle_share) return;
  if (std::ranges::none_of(profile.events, &profile::StackEvent::is_waiting))
    notes.warn({"--hide-idle hides nothing", "the recording has no waiting", "record with --off-cpu"});
  profile::drop_threads(profile, profile::find_threads_that_hardly_ran(profile, *idle_share));
}

Result<profile::StackMeasure> StackOptions::choose_measure(const profile::StackProfile& profile, Notes& notes) const {
  const std::vector<profile::StackMeasure> measures = profile::list_measures(profile.events);
  const size_t chosen = SONDE_TRY(profile::find_measure(measures, event));
  if (event.empty() && measures.size() > 1) {
    std::vector<std::string_view> others;
    for (const profile::StackMeasure& other : std::span(measures).subspan(1)) others.emplace_back(other.name);
    notes.note(fmt::format("this shows {}; -e chooses {}", measures.front().name, fmt::join(others, " or ")));
  }
  return measures[chosen];
}

void StackOptions::write_folded(Output& out, const profile::StackProfile& profile,
                                const profile::StackMeasure& measure) const {
  const bool counts_samples =
      weight == Weight::automatic ? profile::samples_weigh_alike(measure, profile.events) : weight == Weight::samples;
  text::write_folded(out, profile::with_roots(profile, roots.value_or(profile::StackRoots::command)),
                     counts_samples ? profile::in_samples(measure) : measure, marks_kinds);
}

}  // namespace sonde::command
