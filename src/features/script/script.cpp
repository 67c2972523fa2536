#include <sys/stat.h>
#include <unistd.h>

#include <deque>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/progress.h"
#include "command/dump.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "features/script/event_files.h"
#include "features/script/plugins/script_plugins.h"
#include "features/script/script_formatter.h"
#include "text/header_text.h"
#include "text/record_text.h"

namespace sonde::features {
namespace {

struct ScriptOptions {
  command::InputOptions input{.lists_samples = true};
  FieldChoice fields;
  ScriptStyle style;
  resolve::FilterOptions filter;
  bool hide_stacks = false;
  bool relative_time = false;
  bool delta_time = false;
  bool header = false;
  bool header_only = false;
  bool extended_header = false;
  bool show_rounds = false;
  bool dump = false;
  bool dumps_unsorted = false;
  size_t max_blocks = 0;

  cli::OptionTable table();
};

cli::OptionTable ScriptOptions::table() {
  using enum perfdata::RecordType;
  const auto show = [this](const std::vector<perfdata::RecordType>& types) {
    return cli::without_value([this, types] { style.shown_records.insert(types.begin(), types.end()); },
                              [this, types] {
                                for (const perfdata::RecordType type : types) style.shown_records.erase(type);
                              });
  };
  const auto trace = [this](const char* letters, const char* changes) {
    return cli::Action{cli::with_value(
        [=, this](std::string_view form) -> Result<> {
          if (!form.empty() && form != "raw" && form != "disasm") return cli::bad_value("it is neither raw nor disasm");
          input.itrace = letters;
          style.time.nanoseconds = true;
          return fields.parse(form == "disasm" ? "+disasm,-event,-period" : changes);
        },
        cli::Action::Takes::attached_value)};
  };
  const cli::OptionTable own = {
      input.itrace_option(),
      {0, "call-trace", trace("c", "-ip,-addr,-event,-period,+callindent"), "List a hardware trace's calls, indented"},
      {0, "call-ret-trace", trace("cr", "-ip,-addr,-event,-period,+callindent,+flags"), "The same, with the returns"},
      {0, "graph-function=LIST", &style.graph_functions, "Of a trace's calls, list only these and what they call"},
      {0, "insn-trace=FORM", trace("i0ns", "+insn,-event,-period"), "List its every instruction, raw or as disasm"},
      {'F', "fields=LIST", cli::with_value([this](std::string_view text) { return fields.parse(text); }),
       "Print these fields; +FIELD and -FIELD change the defaults, and hw:, sw:, trace:, raw: or break: before the "
       "list limits it to one type of event. The fields are: comm pid tid cpu misc time period event flags trace "
       "addr data_src weight ins_lat retire_lat cgroup ip sym symoff dso dsoff srcline iregs uregs brstack brstacksym "
       "brstackoff insnlen insn disasm brstackinsn phys_addr data_page_size code_page_size srccode tod bpf-output "
       "brstackinsnlen brstackdisasm brcntr callindent metric"},
      {'G', "hide-call-graph", &hide_stacks, "Print only the sampled address, not its stack"},
      {0, "max-stack=N", &style.max_stack, "Print at most this many frames of a stack, besides inlined ones"},
      {0, "inline", &style.inlines, "Print the functions that were inlined into each frame (the default)"},
      {0, "full-source-path", &style.full_source_path, "Print the whole path in the srcline field"},
      {0, "ns", &style.time.nanoseconds, "Print times to the nanosecond"},
      {0, "reltime", &relative_time, "Count time from the first line"},
      {0, "deltatime", &delta_time, "Count time from the line before"},
      {0, "time=SPANS", &filter.times, "Keep this time only: START,STOP in seconds, 0%-10%, or a slice such as 10%/2"},
      {'c', "comms=LIST", &filter.comms, "Keep the samples of threads with these names"},
      {'C', "cpu=LIST", &filter.cpus, "Keep the samples of these CPUs"},
      {'S', "symbols=LIST", &filter.symbols, "Keep the samples in these functions"},
      {0, "dsos=LIST", &filter.dsos, "Keep the samples in these programs and libraries"},
      {0, "pid=LIST", &filter.pids, "Keep the samples of these processes"},
      {0, "tid=LIST", &filter.tids, "Keep the samples of these threads"},
      {0, "header", &header, "Begin with what the recording says of its machine and events"},
      {0, "header-only", &header_only, "Print only that"},
      {'I', "show-info", &extended_header, "Add the CPUs, caches and memory to the header"},
      {0, "show-task-events", show({comm, fork, exit}), "Print when threads start, end and are renamed"},
      {0, "show-mmap-events", show({mmap, mmap2}), "Print when files and memory are mapped"},
      {0, "show-switch-events", show({context_switch, switch_cpu_wide}), "Print context switches"},
      {0, "show-namespace-events", show({namespaces}), "Print the namespaces of threads"},
      {0, "show-cgroup-events", show({cgroup}), "Print when cgroups appear"},
      {0, "show-lost-events", show({lost}), "Print where records were lost"},
      {0, "show-bpf-events", show({ksymbol, bpf_event}), "Print when BPF programs come and go"},
      {0, "show-text-poke-events", show({ksymbol, text_poke}), "Print when the kernel changes its own code"},
      {0, "show-round-events", &show_rounds, "Print where the recorder finished a pass over its buffers"},
      {'D', "dump-raw-trace", &dump, "Also print the bytes and fields of every record"},
      {0, "dump-unsorted-raw-trace", &dumps_unsorted, "Print only those, in the order of the file"},
      {0, "stop-bt=LIST", &style.last_functions, "End each stack at the first of these functions"},
      {0, "addr-range=BYTES", &style.address_range, "Let each address of -S stand for this many"},
      {0, "max-blocks=N", &max_blocks, "In brstackinsn, follow only the last N branches"},
      {'L', "Latency", &style.is_narrow, "Print names and CPUs in narrow columns"},
      {0, "show-kernel-path", &style.shows_kernel_path, "Name the kernel by the path of its vmlinux"},
      {0, "per-event-dump", &style.splits_by_event, "Write each event's samples to RECORDING.EVENT.dump"},
      {0, "merge-callchains", cli::without_value([] {}), "Join deferred user frames to their samples, as always"},
  };
  return input.table() + cli::OptionTable{input.heap_option()} + own + input.switch_options() +
         cli::refused_options("d:debug-mode guest-code stitch-lbr xed");
}

// Rounds are in file order and lines in time order, so a round's line follows that of its latest record.
class RoundEnds {
 public:
  void observe(perfdata::Record record, const perfdata::Metadata& metadata) {
    if (record.type() == perfdata::RecordType::finished_round) ends_.push_back(latest_);
    if (is_from_kernel(record.type()) && metadata.events.size() > 0) {
      latest_ = std::max(latest_, text::layout_of(record, metadata.events).origin_of(record).time);
    }
  }
  void add_those_before(uint64_t time, TextBuffer& out) {
    for (; !ends_.empty() && ends_.front() < time; ends_.pop_front()) out.add("PERF_RECORD_FINISHED_ROUND\n");
  }

 private:
  std::deque<uint64_t> ends_;
  uint64_t latest_ = 0;
};

// A window's text should take a few megabytes. With its inlines, a frame's eight bytes can become a thousand.
size_t script_window_bytes(const perfdata::EventTable& events, const ScriptStyle& style) {
  const auto copies_stack = [](const perfdata::Event& event) { return event.attr.sample_stack_user > 0; };
  if (std::ranges::any_of(events.all(), copies_stack)) return 2 << 20;
  return style.shows_stacks && style.inlines ? 32 << 10 : 192 << 10;
}

std::optional<resolve::Pass::Preload> names_to_preload(const ScriptPlan& plan, const perfdata::EventTable& events) {
  bool stacks = false;
  for (uint32_t event = 0; event < events.size(); ++event) {
    if (events[event].attr.is_dummy()) continue;
    if (!plan.fields[event].has(ScriptField::sym)) return std::nullopt;
    stacks |= events[event].attr.samples(perfdata::sample_field::callchain);
  }
  if (!plan.filter.accepts_all()) return std::nullopt;
  stacks &= plan.style.shows_stacks && plan.style.max_stack == SIZE_MAX;
  return resolve::Pass::Preload{stacks, stacks && plan.style.inlines};
}

// Anywhere else, a line of progress would get in the way of the text or of a pager.
bool output_goes_to_a_file() {
  struct stat status{};
  return fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

class Script : public Command {
 public:
  cli::OptionTable options() override { return options_.table() + plugins_.table(); }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (const auto done = SONDE_TRY(plugins_.run_errand(operands, options_.input, context))) return *done;
    SONDE_TRY(settle_options(context));
    if (options_.dumps_unsorted)
      return command::dump_recording(options_.input, context, false).map([] { return Exit(); });
    SONDE_TRY(plugins_.load(options_.input.recording, context));
    if (!plugins_.has_script()) context.page();
    const auto recording = SONDE_TRY(options_.input.open(context));
    const perfdata::Metadata& metadata = recording->metadata();
    if (options_.header_only) {
      text::print_header(context.out, metadata, options_.extended_header);
      return {};
    }
    auto fields = SONDE_TRY(options_.fields.for_events(metadata, options_.style.shows_stacks));
    auto filter = SONDE_TRY(resolve::SampleFilter::make(options_.filter, metadata));
    std::optional<TimeOfDay> time_of_day;
    if (std::ranges::any_of(fields, [](ScriptFields each) { return each.has(ScriptField::tod); }))
      time_of_day = SONDE_TRY(TimeOfDay::of(metadata.features));
    const resolve::RecordingOptions& reading = options_.input.recording;
    const store::SourceFiles sources({.symfs = reading.search.symfs}, context.notes);
    const ScriptPlan plan{options_.style,
                          std::move(fields),
                          std::move(filter),
                          {metadata.features.bytes(perfdata::Feature::tracing_data), context.notes},
                          metadata.features.build_ids(),
                          {sources, context.notes, reading.demangle, options_.style.full_source_path,
                           options_.max_blocks ? options_.max_blocks : SIZE_MAX},
                          time_of_day};
    if (options_.header) text::print_header(context.out, metadata, options_.extended_header);
    if (std::ranges::any_of(plan.fields, [](ScriptFields each) { return each.has(ScriptField::brcntr); }))
      print_branch_counter_letters(context.out, metadata.events);
    SONDE_TRY(plugins_.start(*recording, plan, context));
    if (plugins_.wants_more()) SONDE_TRY(print_records(*recording, plan, context));
    const Exit exit = SONDE_TRY(plugins_.finish());
    if (!context.out.flush()) return exit;
    command::note_gaps(*recording, context.notes);
    command::explain_unread_files(recording->frames(), context.notes);
    return exit;
  }

 private:
  Result<> settle_options(Context& context) {
    if (options_.style.splits_by_event &&
        (options_.dump || options_.show_rounds || !options_.style.shown_records.empty()))
      return fail_usage("--per-event-dump goes with neither -D nor --show-*-events", "it writes only samples");
    if (options_.relative_time && options_.delta_time)
      return fail_usage("--reltime and --deltatime exclude each other");
    if (options_.relative_time) options_.style.time.since = TimeStyle::Since::first_sample;
    if (options_.delta_time) options_.style.time.since = TimeStyle::Since::previous_sample;
    options_.input.leaves_traces |= options_.header_only;
    options_.style.shows_stacks = !options_.hide_stacks;

    resolve::RecordingOptions& recording = options_.input.recording;
    recording.names_kernel = !options_.header_only && options_.fields.may_show(ScriptField::sym);
    if (!options_.style.graph_functions.empty()) recording.threads = 1;
    if (options_.dump) {
      dump_.emplace(options_.input, context.out);
    } else if (options_.show_rounds) {
      recording.threads = 1;
      recording.reading.observer = [this](perfdata::Record record, uint64_t, const perfdata::Metadata& metadata) {
        rounds_.observe(record, metadata);
      };
    }
    return {};
  }

  Result<> print_records(resolve::Recording& recording, const ScriptPlan& plan, Context& context) {
    std::vector<std::unique_ptr<ScriptFormatter>> formatters(recording.worker_count());
    ScriptWriter writer(context.out, plan.style.time);
    EventFiles files;
    if (plan.style.splits_by_event) SONDE_TRY(files.open(recording.metadata(), options_.input.files()));
    writer.file_of_event = std::bind_front(&EventFiles::for_sample_of, &files);
    std::optional<cli::Progress> progress;
    if (output_goes_to_a_file() && !plugins_.is_used()) progress.emplace(context.notes, "printing");
    resolve::Pass pass{.window_bytes = script_window_bytes(recording.metadata().events, plan.style)};
    pass.heap.span = plan.filter.whole_span();
    if (!plugins_.is_used()) pass.preload = names_to_preload(plan, recording.metadata().events);
    pass.take = [&](resolve::Records records, resolve::Worker& worker) {
      auto& formatter = formatters[worker.index];
      if (!formatter) {
        formatter = std::make_unique<ScriptFormatter>(plan, recording, worker);
        if (plugins_.is_used()) formatter->set_hook(plugins_);
      }
      formatter->for_each_fetched(records, [&](const perfdata::OrderedRecord& record) {
        if (options_.show_rounds) rounds_.add_those_before(record.order.time, formatter->chunk().text);
        if (dump_) dump_->print(record, recording, worker);
        formatter->add(record);
        if (dump_) writer.write(formatter->chunk());
        plugins_.write(formatter->chunk(), writer, context.out);
      });
    };
    pass.finish_in_order = [&](resolve::Worker& worker) {
      writer.write(formatters[worker.index]->chunk());
      return !context.out.failed() && plugins_.wants_more();
    };
    if (progress) pass.progress = std::bind_front(&cli::Progress::update, &*progress);
    SONDE_TRY(recording.run(pass));

    ScriptChunk rest;
    rounds_.add_those_before(UINT64_MAX, rest.text);
    writer.write(rest);
    if (dump_) dump_->finish(recording);
    return files.close(context.notes);
  }

  ScriptOptions options_;
  ScriptPlugins plugins_;
  std::optional<command::Dump> dump_;
  RoundEnds rounds_;
};

}  // namespace

extern const CommandInfo script_command{.name = "script",
                                        .operands = "[ARGUMENT... | [record] SCRIPT [COMMAND...]]",
                                        .summary = "Print each sample of a recording as text, or give it to a script",
                                        .make = make_command<Script>,
                                        .operand_place = cli::Operands::end_the_options,
                                        .runs_own_subcommands = true};

}  // namespace sonde::features
