// The option table of `record`.
#include <fmt/format.h>

#include "base/text.h"
#include "capture/rings/ring_budget.h"
#include "command/recording/record_command.h"
#include "perfdata/writing/compressor.h"

namespace sonde::command {
namespace {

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
  return {
      {'g', "", &options.stacks.is_wanted, "Record each sample's stack, however the code was built"},
      {0, "call-graph=MODE", cli::with_value(set_mode, cli::Action::Takes::value, clear_mode),
       "Record stacks in one way: fp[,FRAMES] follows frame pointers, dwarf[,BYTES] stores a copy of the stack to "
       "unwind later, lbr takes the CPU's call stack"},
      {0, "jit", &options.jit, "Make Python, Node.js, Java and .NET name their generated code"},
      {0, "off-cpu", &options.off_cpu, "Also record where threads wait, for how long, and who wakes them; implies -g"},
      {0, "cmdline", &options.command_lines,
       "Record each process's arguments, which can hold passwords; pages and exports then show them"},
      {0, "latency", &options.latency, "Record when threads run, for report --latency"},
  };
}

cli::OptionTable buffer_options(RecordOptions& options) {
  const auto set_delay = [&options](std::string_view text) -> Result<> {
    options.waits_for_control = text == "-1";
    options.switch_times = SONDE_TRY(parse_delay(text));
    return {};
  };
  return {
      {'D', "delay=MS", cli::with_value(set_delay),
       "Start sampling after this time, or sample only during ranges such as 100-200,400-500; -1 waits for --control"},
      capture::ring_size_option(&options.session.ring_bytes),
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
       cli::parsed_into(&options.compression_level, parse_compression_level, cli::Action::Takes::attached_value,
                        [&options] { options.compression_level = 0; }),
       "Compress with zstd, at level 1 to 22"},
      {'B', "no-buildid", &options.no_build_ids, "Neither list the sampled files' build ids nor keep the files"},
      {'N', "no-buildid-cache", &options.no_build_id_cache, "Do not keep the sampled files in the build-id cache"},
      {0, "buildid-all", &options.all_build_ids, "List and keep every mapped file, sampled or not"},
      {0, "dry-run", &options.dry_run, "Check the events and stop; with -v, print them as they would be opened"},
      {0, "timestamp-boundary", cli::ignored(), ""},  // Always done.
      {0, "aio", cli::ignored(cli::Action::Takes::attached_value), ""},
      {0, "affinity", cli::ignored(cli::Action::Takes::value), ""},
      {0, "mmap-flush", cli::ignored(cli::Action::Takes::value), ""},
      {0, "num-thread-synthesize", cli::ignored(cli::Action::Takes::value), ""},
      {0, "proc-map-timeout", cli::ignored(cli::Action::Takes::value), ""},
  };
}

}  // namespace

cli::OptionTable RecordCommand::options() {
  return events::selection_options(options_.session.selection) + capture::target_options(options_.target) +
         stack_options(options_) + events::sampling_options(options_.session.sampling) + buffer_options(options_) +
         file_options(options_) + series_options(options_) +
         cli::refused_options(
             "off-cpu-thresh switch-output-event n:no-samples r:realtime S:snapshot aux-sample data-mmap debuginfod "
             "kcore kernel-callchains user-callchains no-buffering running-time setup-filter synth "
             "tail-synthesize vmlinux group");
}

cli::OptionTable RecordCommand::config_keys() {
  const auto set_build_ids = [this](std::string_view text) -> Result<> {
    const std::string way = lower_case(text);
    if (way != "cache" && way != "no-cache" && way != "skip" && way != "mmap")
      return cli::bad_value("it is not cache, no-cache, skip or mmap");
    options_.no_build_id_cache = way == "no-cache";
    options_.no_build_ids = way == "skip";
    return {};
  };
  return options_.stacks.config_keys("record.call-graph") +
         cli::OptionTable{{0, "record.build-id", cli::with_value(set_build_ids), "no-cache: as -N; skip: as -B"}};
}

}  // namespace sonde::command
