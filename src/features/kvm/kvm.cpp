// `kvm`: the usual commands, for what runs inside virtual machines.
#include "cli/borrowed_options.h"
#include "command/record_command.h"

namespace sonde::features {
namespace {

struct KvmSides {
  cli::OptionTable table() {
    return cli::OptionTable{{0, "host", &host, "Take the host's own work too"},
                            {0, "guest", &guest, "Take the guests' work (the default)"}} +
           cli::refused_options("guest-code");
  }
  std::string file() const { return !host ? "perf.data.guest" : guest ? "perf.data.kvm" : "perf.data.host"; }

  bool host = false, guest = true;
};

constexpr std::pair<std::string_view, std::string_view> guest_symbol_options[] = {
    {"guestkallsyms", "Name the guests' kernel code from this copy of their /proc/kallsyms"},
    {"guestvmlinux", "With that, take their kernel's lines and instructions from this image"},
    {"guestmount", "Find each guest's proc/kallsyms here, in a directory that is named by its process id"},
    {"guestmodules", ""}};

class KvmRecord : public command::RecordCommand {
 public:
  cli::OptionTable options() override {
    cli::OptionTable table = sides_.table() + command::RecordCommand::options();
    // Only readers need them, but habit gives them to every subcommand.
    for (const auto& [name, help] : guest_symbol_options)
      table.push_back({0, name, cli::ignored(cli::Action::Takes::value), ""});
    return table;
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    if (!settings().output) settings().output = sides_.file();
    settings().session.adjust_plan = [this](events::Plan& plan) {
      for (events::PlannedEvent& event : plan) {
        if (!event.is_core || event.demands.guest_or_host) continue;
        event.demands.guest_or_host = true;
        event.attr.exclude_host = !sides_.host;
        event.attr.exclude_guest = sides_.host && !sides_.guest;
        // Precise sampling stops at the border of a guest.
        if (!event.attr.exclude_guest && std::exchange(event.wants_max_precision, false)) event.attr.precise_ip = 0;
      }
    };
    return command::RecordCommand::run(command, context);
  }

 private:
  KvmSides sides_;
};

class KvmReader : public Command {
 public:
  explicit KvmReader(std::unique_ptr<Command> usual) : usual_(std::move(usual)) {}

  cli::OptionTable options() override {
    cli::OptionTable table = usual_->options();
    for (cli::Option& option : table) {
      for (const auto& [name, help] : guest_symbol_options) {
        if (option.long_name() == name) option.help = help;
      }
      if (option.long_name() != "input") continue;
      set_input_ = option.action.apply;
      option = {'i', "input=FILE", &input_, "Read this recording instead of perf.data.guest, or .kvm with --host"};
    }
    return sides_.table() + table;
  }
  cli::OptionTable config_keys() override { return usual_->config_keys(); }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (set_input_) SONDE_TRY(set_input_(input_.value_or(sides_.file())));
    return usual_->run(operands, context);
  }

 private:
  std::unique_ptr<Command> usual_;
  KvmSides sides_;
  std::optional<std::string> input_;
  cli::Handler set_input_;
};

std::unique_ptr<Command> make_kvm_report(const CommandCatalog& catalog) {
  return std::make_unique<KvmReader>(catalog.make("report"));
}
std::unique_ptr<Command> make_kvm_top(const CommandCatalog& catalog) {
  return std::make_unique<KvmReader>(catalog.make("top"));
}
std::unique_ptr<Command> make_kvm_diff(const CommandCatalog& catalog) {
  return std::make_unique<KvmReader>(catalog.make("diff"));
}
std::unique_ptr<Command> make_kvm_buildid_list(const CommandCatalog& catalog) {
  return std::make_unique<KvmReader>(catalog.make("buildid-list"));
}

}  // namespace

extern const CommandInfo kvm_record_command{"kvm record", "[--] [COMMAND...]",
                                            "Sample what runs inside virtual machines", make_command<KvmRecord>,
                                            cli::Operands::end_the_options};
extern const CommandInfo kvm_report_command{"kvm report", "[SYMBOL]",
                                            "As report, with the names of guests' kernel code", make_kvm_report};
extern const CommandInfo kvm_top_command{"kvm top", "", "As top, with those names", make_kvm_top};
extern const CommandInfo kvm_diff_command{"kvm diff", "[OLD [NEW...]]", "As diff, with those names", make_kvm_diff};
extern const CommandInfo kvm_buildid_list_command{"kvm buildid-list", "", "As buildid-list, for what kvm record wrote",
                                                  make_kvm_buildid_list};

}  // namespace sonde::features
