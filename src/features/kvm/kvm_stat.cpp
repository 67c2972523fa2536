// `kvm stat`: what guests' exits to the host cost.
#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "cli/choice.h"
#include "cli/help.h"
#include "command/input_options.h"
#include "command/manual_sheets.h"
#include "command/recording_notes.h"
#include "command/tracepoint_record_command.h"
#include "command/tracepoint_watch.h"
#include "features/kvm/guest_exits.h"
#include "kernel/machine.h"

namespace sonde::features {
namespace {

Result<> check_has_kvm(kernel::Kernel& kernel) {
  if (SONDE_TRY(kernel::has_tracepoint(kernel, "kvm:kvm_exit"))) return {};
  return fail("cannot record guests' exits", "KVM is not loaded here", "run this on the host of the virtual machines");
}

class KvmExitRecord : public command::TracepointRecordCommand {
 public:
  explicit KvmExitRecord(const std::string& path) { settings().output = path; }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    SONDE_TRY(check_has_kvm(context.kernel));
    return record(guest_exit_tracepoints(), false, command, context);
  }
};

class KvmExitTable : public Command {
 protected:
  cli::OptionTable table_options() {
    using enum ExitQuery::Kind;
    return cli::OptionTable{
        {0, "event=KIND",
         cli::choice<ExitQuery::Kind>(&query_.kind, {{"vmexit", vmexit}, {"mmio", mmio}, {"ioport", ioport}}),
         "A row for each reason (vmexit, the default), address (mmio) or port (ioport)"},
        {'k', "key=KEY",
         cli::choice<size_t>(&key_, {{"sample", 0},
                                     {"percent_sample", 0},
                                     {"time", 1},
                                     {"percent_time", 1},
                                     {"mean_t", 2},
                                     {"max_t", 3},
                                     {"min_t", 4}}),
         "Sort by sample (the default), time, mean_t, max_t or min_t"},
        {0, "vcpu=N", &query_.vcpu, "Only this virtual CPU"},
        {'p', "pid=PID", &query_.pid, "Only the guest of this process"},
        {0, "stdio", cli::without_value([] {}), "Print text, as always"}};
  }

  void print(Output& out, std::vector<ExitRow> rows) const {
    std::ranges::stable_sort(rows, std::greater(), [this](const ExitRow& row) {
      return std::array{row.count, row.total, row.total / row.count, row.longest, row.shortest}[key_];
    });
    constexpr std::string_view headings[] = {"VM-EXIT", "MMIO Access", "IO Port Access"};
    constexpr auto columns = "{:>40} {:>12} {:>12} {:>12} {:>12} {:>14} {:>14} {:>14}\n";
    uint64_t count = 0, total = 0;
    for (const ExitRow& row : rows) {
      count += row.count;
      total += row.total;
    }
    const auto share = [](uint64_t part, uint64_t whole) {
      return fmt::format("{:.2f}%", whole ? 100 * static_cast<double>(part) / static_cast<double>(whole) : 0);
    };
    out.print("\nAnalyze events for {}, {}:\n\n", query_.pid ? fmt::format("pid(s) {}", *query_.pid) : "all VMs",
              query_.vcpu ? fmt::format("VCPU {}", *query_.vcpu) : "all VCPUs");
    out.print(columns, headings[static_cast<size_t>(query_.kind)], "Samples", "Sample%", "Time (ns)", "Time%",
              "Mean Time (ns)", "Max Time (ns)", "Min Time (ns)");
    for (const ExitRow& row : rows) {
      out.print(columns, row.name, row.count, share(row.count, count), row.total, share(row.total, total),
                row.total / row.count, row.longest, row.shortest);
    }
    out.print("\nTotal Samples:{}, Total events handled time:{:.2f}us.\n", count, static_cast<double>(total) / 1e3);
  }

  const ExitQuery& query() const { return query_; }

 private:
  ExitQuery query_;
  size_t key_ = 0;
};

class KvmExitReport : public KvmExitTable {
 public:
  explicit KvmExitReport(const std::string& path) { input_.input = path; }

  cli::OptionTable options() override {
    return cli::picked_options(input_.table(), "i:input f:force") + table_options();
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (!operands.empty()) return fail_usage(fmt::format("unexpected word '{}'", printable(operands.front())));
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    profile::TracepointPass pass(*recording, context.notes);
    const TakeExits take_exits = SONDE_TRY(listen_for_exits(pass, query()));
    SONDE_TRY(pass.run());
    context.page();
    print(context.out, take_exits());
    if (context.out.flush()) command::note_gaps(*recording, context.notes);
    return {};
  }

 private:
  command::InputOptions input_;
};

class KvmExitsLive : public KvmExitTable {
 public:
  cli::OptionTable options() override {
    return table_options() +
           cli::OptionTable{{'d', "display=SECONDS", &seconds_, "The time between tables; 1 by default"},
                            {'a', "all-cpus", cli::without_value([] {}), "Watch all guests (the default)"}};
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (seconds_ == 0) return fail_usage("-d must be at least 1");
    SONDE_TRY(check_has_kvm(context.kernel));
    TakeExits take_exits;
    command::TracepointWatch watch{.target = {.all_cpus = true}, .interval = std::chrono::seconds(seconds_)};
    for (const std::string& name : guest_exit_tracepoints()) {
      if (SONDE_TRY(kernel::has_tracepoint(context.kernel, name))) watch.names.push_back(name);
    }
    watch.listen = [&](profile::TracepointPass& pass, const perfdata::EventTable&) {
      return listen_for_exits(pass, query()).map([&](TakeExits take) { take_exits = std::move(take); });
    };
    watch.show = [&] {
      if (context.out.is_terminal()) context.out.write("\033[H\033[2J");
      print(context.out, take_exits());
      std::ignore = context.out.flush();  // The command reports a failure.
    };
    return command::watch_tracepoints(watch, command, context);
  }

 private:
  uint16_t seconds_ = 1;
};

class KvmStat : public Command {
 public:
  cli::OptionTable options() override {
    return {{'i', "input=FILE", &path_, "With report, read this recording instead of perf.data.guest"},
            {'o', "output=FILE", &path_, "With record, write this one"}};
  }

  Result<Exit> run(std::span<const std::string> words, Context& context) override {
    const auto names = [&](std::string_view verb) {
      return !words.empty() && words[0].size() >= 3 && verb.starts_with(words[0]);
    };
    if (names("record")) return run_verb(KvmExitRecord(path_), words, context);
    if (names("report")) return run_verb(KvmExitReport(path_), words, context);
    if (names("live")) return run_verb(KvmExitsLive(), words, context);
    return fail_usage("'kvm stat' needs record, report or live", {},
                      "to count KVM's events, run 'sonde stat -a -e kvm:*'");
  }

 private:
  static Result<Exit> run_verb(Command&& verb, std::span<const std::string> words, Context& context) {
    bool help = false;
    const cli::OptionTable table = command::whole_option_table(verb, context.notes, help);
    const auto operands = SONDE_TRY(cli::parse_options(table, words.subspan(1), cli::Operands::end_the_options));
    if (!help) return verb.run(operands, context);
    context.out.print("Usage: sonde kvm stat {} [OPTIONS]\n\nOptions:\n", words[0]);
    cli::print_options(context.out, table);
    return {};
  }

  std::string path_ = "perf.data.guest";
};

}  // namespace

extern const CommandInfo kvm_stat_command{
    "kvm stat", "record [OPTIONS] [COMMAND...] | report [OPTIONS] | live [OPTIONS]",
    "Show why guests exit to the host, and for how long", make_command<KvmStat>, cli::Operands::end_the_options};

}  // namespace sonde::features
