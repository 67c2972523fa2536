// `iostat`: the traffic of each PCIe root port of an Intel Xeon.
#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "command/command.h"
#include "events/pmu.h"
#include "features/stat/counted_run.h"
#include "features/stat/planning.h"

namespace sonde::features {
namespace {

// The I/O stack's events for data that the devices ask for, and that the CPUs ask for. Each counts four bytes.
constexpr std::pair<std::string_view, std::string_view> port_flows[] = {{"Inbound Read(MB)", "event=0x83,umask=0x4"},
                                                                        {"Inbound Write(MB)", "event=0x83,umask=0x1"},
                                                                        {"Outbound Read(MB)", "event=0xc0,umask=0x4"},
                                                                        {"Outbound Write(MB)", "event=0xc0,umask=0x1"}};
constexpr double port_megabytes_per_count = 4.0 / (1 << 20);

struct RootPort {
  std::string name;  // Its domain and bus: "0000:17".
  std::string pmu;
  size_t die = 0;
  int cpu = 0;  // That which reads the die's counters.
};

std::optional<std::string> root_port_name(std::string_view text) {
  const auto domain = parse_hex(take_until(text, ':')), bus = parse_hex(text);
  return domain && bus ? std::optional(fmt::format("{:04x}:{:02x}", *domain, *bus)) : std::nullopt;
}

Result<std::vector<RootPort>> find_root_ports(kernel::Kernel& kernel) {
  std::vector<RootPort> ports;
  events::PmuSet pmus(kernel);
  for (const events::Pmu* pmu : pmus.matching("uncore_iio")) {
    const std::vector<int> cpus = pmu->cpus().value_or(std::vector<int>());
    for (size_t die = 0; die < cpus.size(); ++die) {
      const auto bus = kernel::read_line(kernel, fmt::format("{}/{}/die{}", events::pmu_folder, pmu->name(), die));
      if (const auto name = root_port_name(bus.value_or(""))) ports.push_back({*name, pmu->name(), die, cpus[die]});
    }
  }
  if (ports.empty()) {
    return fail("cannot measure PCIe traffic", "no uncore_iio PMU names its root ports",
                "it needs an Intel Xeon from Skylake on, Linux 5.9 or later, and no virtual machine");
  }
  std::ranges::sort(ports, {}, &RootPort::name);
  return ports;
}

Result<> keep_named_ports(std::string_view list, std::vector<RootPort>& ports) {
  std::vector<RootPort> kept;
  for (const std::string_view word : split_list(list)) {
    const auto found = std::ranges::find(ports, root_port_name(word), &RootPort::name);
    if (found == ports.end())
      return fail_usage(fmt::format("there is no root port '{}'", printable(word)), {},
                        "'sonde iostat list' shows them");
    kept.push_back(*found);
  }
  ports = std::move(kept);
  return {};
}

class Iostat : public Command {
 public:
  cli::OptionTable options() override {
    return cli::picked_options(options_.table(), "I:interval-print interval-count timeout D:delay") +
           cli::OptionTable{{'x', "field-separator=TEXT", &separator_, "Put this between columns, without padding"},
                            {'a', "all-cpus", cli::without_value([] {}), ""}};
  }

  Result<Exit> run(std::span<const std::string> words, Context& context) override {
    ports_ = SONDE_TRY(find_root_ports(context.kernel));
    if (!words.empty() && words.front() == "list") {
      for (const RootPort& port : ports_) context.out.print("S{}-{}<{}>\n", port.die, port.pmu, port.name);
      return {};
    }
    std::string_view first = words.empty() ? std::string_view() : words.front();
    if (!root_port_name(take_until(first, ','))) return count(words, context);
    SONDE_TRY(keep_named_ports(words.front(), ports_));
    return count(SONDE_TRY(cli::parse_options(options(), words.subspan(1), cli::Operands::end_the_options)), context);
  }

 private:
  Result<Exit> count(std::span<const std::string> command, Context& context) {
    for (const RootPort& port : ports_) {
      if (!first_events_.try_emplace(port.pmu, options_.selection.requests.size()).second) continue;
      for (const auto& [heading, terms] : port_flows)
        options_.selection.requests.push_back({fmt::format("{}/{},ch_mask=0xf,fc_mask=0x7/", port.pmu, terms)});
    }
    options_.target.all_cpus = true;
    SONDE_TRY(options_.check(!command.empty()));
    const capture::Target target =
        SONDE_TRY(capture::resolve_target(context.kernel, options_.target, !command.empty(), context.notes));
    const auto supervisor = SONDE_TRY(capture::Supervisor::start());
    const StatPlan plan = SONDE_TRY(
        plan_stat(context.kernel, options_, counting_targets(target, options_, kernel::this_thread), context.notes));
    const CountingJob job{context.kernel, context.notes, *supervisor, options_, target, command};
    const std::unique_ptr<CountedRun> run = SONDE_TRY(CountedRun::prepare(job, plan.events));

    events::Readings before;
    const auto print = [&](const events::Readings& totals) {
      if (before.by_event.empty())
        print_line(context.err, "time", "port", [](size_t flow) { return port_flows[flow].first; });
      print_ports(context.err, counted_since(plan.events, totals, before), totals.elapsed_ns);
      before = totals;
      return context.err.flush();
    };
    SONDE_TRY(print(SONDE_TRY(run->count([] { return Result<>(); }, print))));
    if (supervisor->stop_signal()) return Exit::by_signal(supervisor->stop_signal());
    return Exit{run->ended_workload() ? run->ended_workload()->exit_status() : 0};
  }

  void print_ports(Output& out, const events::Readings& counted, uint64_t time) const {
    for (const RootPort& port : ports_) {
      print_line(out, fmt::format("{:.9f}", static_cast<double>(time) / 1e9), port.name, [&](size_t flow) {
        const std::vector<events::Reading>& readings = counted.by_event[first_events_.at(port.pmu) + flow];
        const auto own = std::ranges::find(readings, port.cpu, &events::Reading::cpu);
        if (own == readings.end() || own->running == 0) return std::string("<not counted>");
        const double whole =
            static_cast<double>(own->value) * static_cast<double>(own->enabled) / static_cast<double>(own->running);
        return fmt::format("{:.0f}", whole * port_megabytes_per_count);
      });
    }
  }

  void print_line(Output& out, std::string_view time, std::string_view port, const auto& cell) const {
    const auto width = [this](size_t padded) { return separator_.empty() ? padded : 0; };
    if (options_.interval_ms != 0) out.print("{:>{}}{}", time, width(16), separator_);
    out.print("{:>{}}", port, width(10));
    for (size_t flow = 0; flow < std::size(port_flows); ++flow)
      out.print("{}{:>{}}", separator_, cell(flow), width(21));
    out.line();
  }

  StatOptions options_;
  std::string separator_;
  std::vector<RootPort> ports_;
  std::map<std::string, size_t> first_events_;  // By PMU.
};

}  // namespace

extern const CommandInfo iostat_command{"iostat", "[list | [PORT,...] [--] [COMMAND...]]",
                                        "Measure the traffic of each PCIe root port", make_command<Iostat>,
                                        cli::Operands::end_the_options};

}  // namespace sonde::features
