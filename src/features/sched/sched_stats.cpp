// `sched stats`: how the scheduler's own counters change over a run. It costs the workload nothing.
#include <fcntl.h>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/files/machine_features.h"
#include "capture/targets/workload.h"
#include "cli/borrowed_options.h"
#include "command/input_options.h"
#include "command/typed_command.h"
#include "features/sched/schedstat.h"
#include "kernel/machine.h"
#include "perfdata/writing/writer.h"

namespace sonde::features {
namespace {

// Most of the counters stand still unless this setting is on. It is put back afterwards.
class SchedstatSwitch {
 public:
  SchedstatSwitch() = default;
  SchedstatSwitch(const SchedstatSwitch&) = delete;
  SchedstatSwitch& operator=(const SchedstatSwitch&) = delete;
  ~SchedstatSwitch() {
    if (setting_) std::ignore = write_fully_at(setting_.get(), as_bytes(std::string_view("0")), 0);
  }

  Result<> turn_on(kernel::Kernel& kernel) {
    if (kernel::read_sysctl(kernel, "sched_schedstats") != 0) return {};
    setting_.reset(::open("/proc/sys/kernel/sched_schedstats", O_WRONLY | O_CLOEXEC));
    if (setting_ && write_fully(setting_.get(), as_bytes(std::string_view("1")))) return {};
    return fail_errno("cannot turn the scheduler's counters on", errno,
                      "run as root, or have root run: sysctl kernel.sched_schedstats=1");
  }

 private:
  UniqueFd setting_;
};

Result<Schedstat> read_schedstat(kernel::Kernel& kernel) {
  const auto text = kernel.read_file("/proc/schedstat");
  if (!text) return fail_errno("cannot read /proc/schedstat", text.error(), "the kernel needs CONFIG_SCHEDSTATS");
  return Schedstat::parse(*text);
}

// The counters that are shown as a share of another.
constexpr std::pair<size_t, size_t> schedstat_shares[] = {{3, 2}, {5, 4}, {7, 6}};

// With two sides, of one version, each row ends in the change.
void print_schedstat_place(Output& out, const std::string& title, const std::vector<std::string>& names,
                           std::span<const std::vector<uint64_t>> sides, bool of_domain) {
  const auto percent = [](double part, uint64_t whole) { return whole ? 100 * part / static_cast<double>(whole) : 0; };
  out.print("\n{}\n{:-<100}\n", title, "");
  for (size_t index = 0; index < names.size(); ++index) {
    const uint64_t first = sides.front()[index], last = sides.back()[index];
    out.print("{:<65}: {:11}", names[index], first);
    if (sides.size() == 2) {
      const double change = percent(static_cast<double>(last) - static_cast<double>(first), first);
      out.print(",{:11}  | {:>9} |", last, first == 0 && last != 0 ? "new" : fmt::format("{:.2f}%", change));
    }
    for (const auto& [part, whole] : schedstat_shares) {
      if (of_domain || part != index) continue;
      for (const std::vector<uint64_t>& side : sides)
        out.print("  ({:9.2f}% )", percent(static_cast<double>(side[part]), side[whole]));
    }
    out.line();
  }
}

// The means over the CPUs come first, and then each CPU that all sides have.
void print_schedstats(Output& out, std::span<const Schedstat> sides, const std::optional<std::vector<int>>& cpus) {
  using Values = std::vector<std::vector<uint64_t>>;  // By side.
  struct Part {
    std::string title;
    Values values;
    uint64_t cpus = 0;
  };
  std::map<int, Part> sums;
  std::map<Schedstat::Place, Part> parts;
  for (const auto& [place, counters] : sides.front().places) {
    if (!sides.back().places.contains(place) || (cpus && !std::ranges::count(*cpus, place.first))) continue;
    const std::string name =
        counters.domain_name.empty() ? std::to_string(place.second) : printable(counters.domain_name);
    const std::string domain = place.second == Schedstat::whole_cpu ? "" : " | DOMAIN: " + name;
    Part &part = parts[place], &sum = sums[place.second];
    part.title = fmt::format("CPU: {}{}", place.first, domain);
    if (!domain.empty()) part.title += " | DOMAIN_CPUS: " + cpus_of_mask(counters.domain_mask);
    sum.title = "CPU: <ALL CPUS SUMMARY>" + domain;
    sum.values.resize(sides.size(), std::vector<uint64_t>(counters.values.size()));
    ++sum.cpus;
    for (size_t side = 0; side < sides.size(); ++side) {
      part.values.push_back(sides[side].places.at(place).values);
      std::ranges::transform(sum.values[side], part.values[side], sum.values[side].begin(), std::plus());
    }
  }
  const auto print = [&](const Part& part, int domain) {
    const bool of_domain = domain != Schedstat::whole_cpu;
    print_schedstat_place(out, part.title, sides.front().counter_names(of_domain), part.values, of_domain);
  };
  out.print("{:<65}: {:11}", "Time elapsed (in jiffies)", sides.front().jiffies);
  out.line(sides.size() == 2 ? fmt::format(",{:11}", sides.back().jiffies) : "");
  for (auto& [domain, sum] : sums) {
    for (std::vector<uint64_t>& side : sum.values) {
      for (uint64_t& value : side) value /= sum.cpus;
    }
    print(sum, domain);
  }
  for (const auto& [place, part] : parts) print(part, place.second);
}

class SchedStats : public Command {
 public:
  cli::OptionTable options() override {
    const auto parse_cpus = [](std::string_view text) -> Result<std::vector<int>> {
      if (const auto cpus = parse_cpu_list(text)) return *cpus;
      return cli::bad_value("it is not a list such as 0-3,8");
    };
    return cli::picked_options(input_.table(), "i:input f:force") +
           cli::OptionTable{{'o', "output=FILE", &output_, "With record, write this file instead of perf.data"},
                            {'C', "cpu=LIST", cli::parsed_into(&cpus_, parse_cpus), "Show only these CPUs"}};
  }

  Result<Exit> run(std::span<const std::string> words, Context& context) override {
    const std::string verb = words.empty() ? "" : words.front();
    if (verb != "record" && verb != "report" && verb != "diff") return measure(words, nullptr, context);
    const cli::Operands place = verb == "record" ? cli::Operands::end_the_options : cli::Operands::anywhere;
    std::vector<std::string> rest = SONDE_TRY(cli::parse_options(options(), words.subspan(1), place));
    if (verb == "record") {
      auto file = SONDE_TRY(perfdata::OutputFile::create(perfdata::output_path_or_default(output_)));
      return measure(rest, &file, context);
    }
    if (rest.size() > (verb == "diff" ? 2 : 0))
      return fail_usage(fmt::format("unexpected word '{}'", printable(rest.back())));
    if (rest.empty()) rest.push_back(verb == "diff" ? "perf.data.old" : input_.path());
    if (verb == "diff" && rest.size() == 1) rest.emplace_back("perf.data");
    std::vector<Schedstat> sides;
    sides.reserve(rest.size());
    for (const std::string& path : rest) sides.push_back(SONDE_TRY(read_recorded(path, context)));
    if (sides.front().version != sides.back().version)
      return fail("cannot compare those recordings", "their kernels have different counters");
    context.page();
    print_schedstats(context.out, sides, cpus_);
    return {};
  }

 private:
  Result<Schedstat> read_recorded(const std::string& path, Context& context) const {
    SchedstatReader reader;
    perfdata::ReadOptions reading = input_.recording.reading;
    reading.observer = [&](perfdata::Record record, uint64_t, const perfdata::Metadata& metadata) {
      reader.take(record, metadata.features.byte_order());
    };
    const auto recording = SONDE_TRY(resolve::Recording::open(path, {.reading = reading, .threads = 1}, context.notes));
    SONDE_TRY(recording->run({}));
    return std::move(reader).difference(recording->metadata().features);
  }

  Result<Exit> measure(std::span<const std::string> command, perfdata::OutputFile* file, Context& context) const {
    SONDE_TRY(read_schedstat(context.kernel));
    const auto supervisor = SONDE_TRY(capture::Supervisor::start());
    const std::unique_ptr<capture::Workload> workload =
        command.empty() ? nullptr
                        : SONDE_TRY(capture::Workload::start_held(command, *supervisor,
                                                                  {.output_to_stderr = file && file->is_pipe()}));
    SchedstatSwitch counting;
    SONDE_TRY(counting.turn_on(context.kernel));
    const Schedstat before = SONDE_TRY(read_schedstat(context.kernel));
    if (workload) SONDE_TRY(workload->release());
    if (!workload) context.notes.note("counting; press Ctrl-C to end");
    supervisor->wait(workload.get());
    const Schedstat after = SONDE_TRY(read_schedstat(context.kernel));
    if (workload) workload->terminate();
    if (file) {
      perfdata::Features features = capture::describe_machine(context.kernel);
      features.set_command_line(command::typed_without_arguments(context, command));
      features.set(perfdata::Feature::cpu_domain_info, after.domain_feature());
      const std::array events{perfdata::Event::stand_in()};
      perfdata::Writer writer = SONDE_TRY(perfdata::Writer::start(*file, events, std::move(features)));
      for (const Schedstat* reading : {&before, &after}) SONDE_TRY(writer.write(reading->records()));
      SONDE_TRY(writer.finish());
      SONDE_TRY(file->commit(context.notes));
      context.notes.note("wrote the scheduler's counters to " + file->name());
    } else {
      print_schedstats(context.out, std::array{SONDE_TRY(after.since(before))}, cpus_);
    }
    if (supervisor->stop_signal()) return Exit::by_signal(supervisor->stop_signal());
    return Exit{workload ? workload->exit_status() : 0};
  }

  command::InputOptions input_;
  std::optional<std::string> output_;
  std::optional<std::vector<int>> cpus_;
};

}  // namespace

extern const CommandInfo sched_stats_command{"sched stats", "[[record] [COMMAND...] | report | diff [OLD [NEW]]]",
                                             "Show how the scheduler's own counters change", make_command<SchedStats>,
                                             cli::Operands::end_the_options};

}  // namespace sonde::features
