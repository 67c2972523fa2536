// The options of `record` for a recorder that is always on.
#include <sys/stat.h>

#include <fmt/format.h>

#include "base/text.h"
#include "commands/record_command.h"

namespace sonde::commands {
namespace {

struct Quantity {
  double number;
  std::string_view unit;
};

std::optional<Quantity> split_quantity(std::string_view text) {
  text = trim(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_real(text.substr(0, digits));
  if (!number) return std::nullopt;
  return Quantity{*number, trim(text.substr(digits))};
}

std::optional<uint64_t> scaled_quantity(double number, double scale, double most) {
  const double product = number * scale;
  return product >= 1 && product <= most ? std::optional(static_cast<uint64_t>(product)) : std::nullopt;
}

std::optional<uint64_t> bytes_in(Quantity size) {
  const std::string unit = lower_case(size.unit);
  const size_t power = unit.empty() ? std::string::npos : std::string_view("bkmgt").find(unit.front());
  if (power == std::string::npos) return std::nullopt;
  const std::string_view ending = std::string_view(unit).substr(1);
  if (!ending.empty() && (power == 0 || (ending != "b" && ending != "ib"))) return std::nullopt;
  return scaled_quantity(size.number, static_cast<double>(uint64_t{1} << 10 * power), 1e18);
}

std::optional<uint64_t> milliseconds_in(Quantity time) {
  constexpr std::pair<std::string_view, double> units[] = {{"ms", 1},     {"s", 1e3},    {"m", 60e3},
                                                           {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  for (const auto& [name, scale] : units) {
    if (equals_ignoring_case(time.unit, name)) return scaled_quantity(time.number, scale, 1e12);
  }
  return std::nullopt;
}

// As in perf, "1m" is a minute and "1M" a megabyte.
Result<> parse_switching(std::string_view text, RecordOptions::Switching& switching) {
  switching.is_on = true;
  for (const std::string_view item : split_list(text)) {
    if (equals_ignoring_case(item, "signal")) continue;
    const std::optional<Quantity> quantity = split_quantity(item);
    const auto time = quantity && quantity->unit != "M" ? milliseconds_in(*quantity) : std::nullopt;
    const auto size = quantity && !time ? bytes_in(*quantity) : std::nullopt;
    if (!time && !size) {
      return cli::bad_value(fmt::format("'{}' is neither a time nor a size", item),
                            "give a time such as 30s, 10m, 1h or 1d, a size such as 500K, 100M or 1G, or 'signal'");
    }
    if (time) switching.interval = std::chrono::milliseconds(*time);
    if (size) switching.bytes = *size;
  }
  return {};
}

Result<> parse_most_bytes(std::string_view text, uint64_t& bytes) {
  const std::optional<Quantity> quantity = split_quantity(text);
  const std::optional<uint64_t> size = quantity ? bytes_in(*quantity) : std::nullopt;
  if (!size) return cli::bad_value("it is not a size with a unit", "give one such as 500K, 100M or 1G");
  bytes = *size;
  return {};
}

}  // namespace

cli::OptionTable series_options(RecordOptions& options) {
  const auto set_switching = [&options](std::string_view text) { return parse_switching(text, options.switching); };
  const auto set_most_bytes = [&options](std::string_view text) { return parse_most_bytes(text, options.most_bytes); };
  return {
      {0, "switch-output=WHEN",
       cli::with_value(set_switching, cli::Action::Takes::attached_value, [&options] { options.switching = {}; }),
       "Start a new file on SIGUSR2, and also after each time such as 30s or 10m, or size such as 100M"},
      {0, "switch-max-files=N", &options.switching.most_files, "Keep only the latest N files of --switch-output"},
      {0, "timestamp-filename", &options.stamps_names, "Add the time to the file's name when it is finished"},
      {0, "max-size=SIZE",
       cli::with_value(set_most_bytes, cli::Action::Takes::value, [&options] { options.most_bytes = 0; }),
       "Stop when the file has this size, such as 500M"},
      {0, "overwrite", &options.overwrite,
       "Keep only the latest samples, in memory, and write them at the end or at each --switch-output"},
      {0, "control=CHANNEL", &options.control,
       "Take enable, disable, snapshot and stop from fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]"},
  };
}

Result<> settle_series_options(RecordOptions& options) {
  const RecordOptions::Switching& switching = options.switching;
  if (switching.most_files != 0 && !switching.is_on)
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

}  // namespace sonde::commands
