#include "command/record_command.h"

#include <sys/stat.h>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/files/machine_features.h"
#include "capture/rings/ring_budget.h"
#include "cli/quantities.h"
#include "command/typed_command.h"
#include "command/version.h"
#include "perfdata/writing/compressor.h"
#include "text/attr_text.h"

namespace sonde::command {
namespace {

using capture::RecordOptions;

// "MS", or ranges such as "10-20,30-40".
Result<std::vector<std::chrono::milliseconds>> parse_delay(std::string_view text) {
  if (text == "-1") return {};
  const std::vector<std::string_view> ranges = split_list(text);
  const bool is_delay = ranges.size() == 1 && text.find('-') == std::string_view::npos;
  std::vector<std::chrono::milliseconds> times;
  for (const std::string_view range : ranges) {
    for (const std::string_view bound : split_list(range, '-')) {
      const auto time = parse_unsigned(bound);
      if (time && *time <= INT32_MAX) times.emplace_back(*time);
    }
  }
  if (times.empty() || times.size() != (is_delay ? 1 : 2 * ranges.size()) || !std::ranges::is_sorted(times)) {
    return cli::bad_value("it is neither a delay nor ranges of time in rising order",
                          "give milliseconds, as in 500 or 100-200,400-500");
  }
  if (is_delay && times.front().count() == 0) times.clear();
  return times;
}

Result<int> parse_compression_level(std::string_view text) {
  const auto level = text.empty() ? 1 : parse_unsigned(text);
  if (!level || *level > perfdata::Compressor::highest_level) {
    return cli::bad_value(fmt::format("the levels go from 1 to {}", perfdata::Compressor::highest_level));
  }
  return static_cast<int>(*level);
}

Result<kernel::CpuUnit> parse_drain_unit(std::string_view text) {
  const std::string unit = lower_case(text);
  if (unit.empty() || unit == "cpu") return kernel::CpuUnit::cpu;
  if (unit == "core") return kernel::CpuUnit::core;
  if (unit == "package") return kernel::CpuUnit::package;
  if (unit == "numa") return kernel::CpuUnit::node;
  return cli::bad_value("lists of CPU masks are not supported", "use cpu, core, package or numa");
}

// As in perf, "1m" is a minute and "1M" a megabyte.
Result<> parse_switching(std::string_view text, capture::FileOptions::Switching& switching) {
  switching.is_on = true;
  for (const std::string_view item : split_list(text)) {
    if (equals_ignoring_case(item, "signal")) continue;
    const auto time = item.ends_with('M') ? std::nullopt : cli::parse_duration(item);
    const auto size = time ? std::nullopt : cli::parse_bytes(item);
    if (!time && !size) {
      return cli::bad_value(fmt::format("'{}' is neither a time nor a size", item),
                            "give a time such as 30s, 10m, 1h or 1d, a size such as 500K, 100M or 1G, or 'signal'");
    }
    if (time) switching.interval = *time;
    if (size) switching.bytes = *size;
  }
  return {};
}

Result<uint64_t> parse_max_bytes(std::string_view text) {
  if (const auto size = cli::parse_bytes(text)) return *size;
  return cli::bad_value("it is not a size with a unit", "give one such as 500K, 100M or 1G");
}

Result<capture::SessionOptions::Described> parse_synthesis(std::string_view text) {
  capture::SessionOptions::Described described{false, false, false};
  for (const std::string_view item : split_list(text)) {
    const std::string kind = lower_case(item);
    if (kind != "no" && kind != "none" && kind != "all" && kind != "task" && kind != "mmap" && kind != "cgroup")
      return cli::bad_value(fmt::format("'{}' is none of no, all, task, mmap and cgroup", printable(item)));
    described.mappings |= kind == "all" || kind == "mmap";
    described.threads |= kind == "task" || described.mappings;
    described.cgroups |= kind == "all" || kind == "cgroup";
  }
  return described;
}

cli::OptionTable stack_options(RecordOptions& options) {
  const auto set_mode = [&options](std::string_view text) -> Result<> {
    options.session.sampling.call_graph = SONDE_TRY(events::parse_call_graph(text));
    options.stacks.has_mode = true;
    return {};
  };
  const auto clear_mode = [&options] {
    options.session.sampling.call_graph = {};
    options.stacks.has_mode = true;
  };
  const cli::OptionTable own{
      {'g', "", &options.stacks.is_wanted, "Record each sample's stack, however the code was built"},
      {0, "call-graph=MODE", cli::with_value(set_mode, cli::Action::Takes::value, clear_mode),
       "Record stacks in one way: fp[,FRAMES] follows frame pointers, dwarf[,BYTES] stores a copy of the stack to "
       "unwind later, lbr takes the CPU's call stack"},
  };
  return own + options.feature_options() +
         cli::OptionTable{{0, "latency", &options.latency, "Record when threads run, for report --latency"}};
}

cli::OptionTable buffer_options(RecordOptions& options) {
  const auto set_delay = [&options](std::string_view text) -> Result<> {
    options.waits_for_control = text == "-1";
    options.switch_times = SONDE_TRY(parse_delay(text));
    return {};
  };
  const auto set_snapshots = [&session = options.session](std::string_view text) -> Result<> {
    const bool is_at_end = text.starts_with('e');
    session.snapshots =
        is_at_end ? capture::SessionOptions::Snapshots::also_at_end : capture::SessionOptions::Snapshots::when_asked;
    text.remove_prefix(is_at_end);
    const std::optional<uint64_t> bytes = parse_unsigned(text);
    if (!text.empty() && (!bytes || *bytes > 1 << 30))
      return cli::bad_value("it is not 'e', a number of bytes up to 1 GB, or both");
    if (bytes && !session.trace_bytes) session.trace_bytes = std::bit_ceil(std::max(*bytes, capture::page_size()));
    return {};
  };
  return {
      {'S', "snapshot=[e][BYTES]", cli::with_value(set_snapshots, cli::Action::Takes::attached_value),
       "Of Intel PT, store only the latest part, at each SIGUSR2; with e, also at the end"},
      {'D', "delay=MS", cli::with_value(set_delay),
       "Start sampling after this time, or sample only during ranges such as 100-200,400-500; -1 waits for --control"},
      capture::ring_size_option(&options.session.ring_bytes, &options.session.trace_bytes),
      capture::realtime_option(&options.session.realtime_priority),
      {0, "no-buffering", &options.session.wakes_at_once, "Fetch each sample as soon as it is taken"},
      {0, "synth=KINDS", cli::parsed_into(&options.session.described, parse_synthesis),
       "Of what already runs, describe only: no, task, mmap, cgroup or all (the default)"},
      {0, "per-thread", &options.session.per_thread, "Use a buffer for each thread, and leave out new threads"},
      {0, "threads=UNIT",
       cli::parsed_into(&options.session.drain_unit, parse_drain_unit, cli::Action::Takes::attached_value),
       "Empty the buffers with a thread for each cpu, core, package or numa node"},
  };
}

cli::OptionTable file_options(RecordOptions& options) {
  return {
      {'o', "output=FILE", &options.output, "Write this file instead of perf.data; - is standard output"},
      {'z', "compression-level=N",
       cli::parsed_into(&options.files.compression_level, parse_compression_level, cli::Action::Takes::attached_value,
                        [&options] { options.files.compression_level = 0; }),
       "Compress with zstd, at level 1 to 22"},
      {'B', "no-buildid", &options.files.no_build_ids, "Neither list the sampled files' build ids nor keep the files"},
      {'N', "no-buildid-cache", &options.files.no_build_id_cache,
       "Do not keep the sampled files in the build-id cache"},
      {0, "buildid-all", &options.files.all_build_ids, "List and keep every mapped file, sampled or not"},
      {0, "dry-run", &options.dry_run, "Check the events and stop; with -v, print them as they would be opened"},
      {0, "timestamp-boundary", cli::ignored(), ""},  // Always done.
      {0, "tail-synthesize", cli::ignored(), ""},     // --overwrite loses no description.
      {0, "aio", cli::ignored(cli::Action::Takes::attached_value), ""},
      {0, "affinity", cli::ignored(cli::Action::Takes::value), ""},
      {0, "mmap-flush", cli::ignored(cli::Action::Takes::value), ""},
      {0, "num-thread-synthesize", cli::ignored(cli::Action::Takes::value), ""},
      {0, "proc-map-timeout", cli::ignored(cli::Action::Takes::value), ""},
  };
}

// For a recorder that is always on.
cli::OptionTable series_options(RecordOptions& options) {
  const auto set_switching = [&options](std::string_view text) {
    return parse_switching(text, options.files.switching);
  };
  return {
      {0, "switch-output=WHEN",
       cli::with_value(set_switching, cli::Action::Takes::attached_value, [&options] { options.files.switching = {}; }),
       "Start a new file on SIGUSR2, and also after each time such as 30s or 10m, or size such as 100M"},
      {0, "switch-max-files=N", &options.files.switching.max_files, "Keep only the latest N files of --switch-output"},
      {0, "timestamp-filename", &options.files.stamps_names, "Add the time to the file's name when it is finished"},
      {0, "max-size=SIZE",
       cli::parsed_into(&options.files.max_bytes, parse_max_bytes, cli::Action::Takes::value,
                        [&options] { options.files.max_bytes = 0; }),
       "Stop when the file has this size, such as 500M"},
      {0, "overwrite", &options.files.overwrite,
       "Keep only the latest samples, in memory, and write them at the end or at each --switch-output"},
      {0, "control=CHANNEL", &options.control,
       "Take enable, disable, snapshot and stop from fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]"},
  };
}

Result<> settle_series_options(RecordOptions& options) {
  const capture::FileOptions::Switching& switching = options.files.switching;
  if (switching.max_files != 0 && !switching.is_on)
    return fail_usage("--switch-max-files needs --switch-output", "there is only one file");
  if (options.files.overwrite && switching.bytes != 0) {
    return fail_usage("cannot switch by size under --overwrite", "nothing is written until the switch",
                      "switch by time or signal, and set the size with -m");
  }
  if (options.waits_for_control && options.control.empty())
    return fail_usage("-D -1 needs --control", "nothing else would start the sampling");
  options.files.stamps_names |= switching.is_on;
  if (!options.files.stamps_names) return {};

  // Finished files are renamed, so a pipe on standard output is not taken for the place to write to.
  if (!options.output) options.output = "perf.data";
  struct stat status{};
  const bool exists = ::lstat(options.output->c_str(), &status) == 0;
  if (options.output == "-" || (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))) {
    return fail_usage(fmt::format("cannot use {} with -o {}",
                                  switching.is_on ? "--switch-output" : "--timestamp-filename", *options.output),
                      "a finished file gets a new name, which a pipe, a device or a link cannot", "name a plain file");
  }
  return {};
}

}  // namespace

capture::Host host_of(Context& context) { return {context.kernel, context.notes, context.buildid_dir, sonde_version}; }

cli::OptionTable RecordCommand::options() {
  return events::selection_options(options_.session.selection) + capture::target_options(options_.target) +
         stack_options(options_) + events::sampling_options(options_.session.sampling) + buffer_options(options_) +
         file_options(options_) + series_options(options_) + adjustments_.table() +
         cli::refused_options("aux-sample debuginfod setup-filter group");
}

cli::OptionTable RecordCommand::config_keys() {
  const auto set_build_ids = [this](std::string_view text) -> Result<> {
    const std::string way = lower_case(text);
    if (way != "cache" && way != "no-cache" && way != "skip" && way != "mmap")
      return cli::bad_value("it is not cache, no-cache, skip or mmap");
    options_.files.no_build_id_cache = way == "no-cache";
    options_.files.no_build_ids = way == "skip";
    return {};
  };
  return options_.stacks.config_keys("record.call-graph") +
         cli::OptionTable{{0, "record.build-id", cli::with_value(set_build_ids), "no-cache: as -N; skip: as -B"}};
}

void RecordCommand::request_tracepoints(std::span<const std::string> names) {
  constexpr size_t ring_bytes = 4 << 20;  // These events come in bursts.
  capture::SessionOptions& session = options_.session;
  std::vector<events::EventRequest> requests;
  requests.reserve(names.size());
  for (const std::string& name : names) requests.push_back({name});
  session.selection.requests.insert(session.selection.requests.begin(), requests.begin(), requests.end());
  if (!session.ring_bytes) session.ring_bytes = ring_bytes;
  options_.target.join_cgroups();
}

Result<Exit> RecordCommand::run(std::span<const std::string> command, Context& context) {
  SONDE_TRY(adjustments_.apply(options_, context));
  SONDE_TRY(settle_series_options(options_));
  options_.files.command_line =
      options_.command_lines ? context.command_line : typed_without_arguments(context, command);
  if (!options_.dry_run) return capture::record(options_, host_of(context), command, context.err);

  const events::OpenedEvents opened = SONDE_TRY(capture::rehearse_recording(options_, host_of(context), command));
  if (context.notes.verbosity() <= 0) return {};
  const std::vector<perfdata::PmuMapping> pmus = capture::describe_machine(context.kernel).pmu_mappings();
  for (const perfdata::Event& event : opened.described())
    context.out.print("{}: {}\n", event.name, text::describe_attr(event, pmus));
  return {};
}

}  // namespace sonde::command
