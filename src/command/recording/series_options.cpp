// The options of `record` for a recorder that is always on.
#include <sys/stat.h>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/quantities.h"
#include "command/recording/record_command.h"

namespace sonde::command {
namespace {

// As in perf, "1m" is a minute and "1M" a megabyte.
Result<> parse_switching(std::string_view text, RecordOptions::Switching& switching) {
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

}  // namespace

cli::OptionTable series_options(RecordOptions& options) {
  const auto set_switching = [&options](std::string_view text) { return parse_switching(text, options.switching); };
  return {
      {0, "switch-output=WHEN",
       cli::with_value(set_switching, cli::Action::Takes::attached_value, [&options] { options.switching = {}; }),
       "Start a new file on SIGUSR2, and also after each time such as 30s or 10m, or size such as 100M"},
      {0, "switch-max-files=N", &options.switching.max_files, "Keep only the latest N files of --switch-output"},
      {0, "timestamp-filename", &options.stamps_names, "Add the time to the file's name when it is finished"},
      {0, "max-size=SIZE",
       cli::parsed_into(&options.max_bytes, parse_max_bytes, cli::Action::Takes::value,
                        [&options] { options.max_bytes = 0; }),
       "Stop when the file has this size, such as 500M"},
      {0, "overwrite", &options.overwrite,
       "Keep only the latest samples, in memory, and write them at the end or at each --switch-output"},
      {0, "control=CHANNEL", &options.control,
       "Take enable, disable, snapshot and stop from fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]"},
  };
}

Result<> settle_series_options(RecordOptions& options) {
  const RecordOptions::Switching& switching = options.switching;
  if (switching.max_files != 0 && !switching.is_on)
    return fail_usage("--switch-max-files needs --switch-output", "there is only one file");
  if (options.overwrite && switching.bytes != 0) {
    return fail_usage("cannot switch by size under --overwrite", "nothing is written until the switch",
                      "switch by time or signal, and set the size with -m");
  }
  if (options.waits_for_control && options.control.empty())
    return fail_usage("-D -1 needs --control", "nothing else would start the sampling");
  const bool needs_order = switching.is_on || options.overwrite || options.off_cpu;
  if (needs_order && (options.session.sampling.without_fields & perfdata::sample_field::time)) {
    return fail_usage("cannot use --no-timestamp",
                      "--switch-output, --overwrite and --off-cpu need the samples' times");
  }
  options.stamps_names |= switching.is_on;
  if (!options.stamps_names) return {};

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

}  // namespace sonde::command
