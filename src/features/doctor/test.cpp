// `test`: checks that sonde works on this kernel, and offers small workloads to profile.
#include <fmt/format.h>

#include "base/text.h"
#include "command/dispatch.h"
#include "features/doctor/self_test.h"
#include "features/doctor/workloads.h"

namespace sonde::features {
namespace {

Ran run_for_check(const Context& outer, const Words& words) {
  Output out, err;
  Notes notes(err);
  Exit exit;
  {
    Context context{.out = out,
                    .err = err,
                    .notes = notes,
                    .kernel = outer.kernel,
                    .catalog = outer.catalog,
                    .command_line = {"sonde"}};
    context.command_line.insert(context.command_line.end(), words.begin(), words.end());
    exit = command::dispatch(context);
  }
  return {exit.status, exit.signal, out.text(), err.text()};
}

class SelfTestCommand : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
               {'F', "dont-fork", &stays_in_process_, "Run the checks in this process, as for a debugger"},
               {'s', "skip=CHECKS", &left_out_, "Leave out these checks, by number or name"},
               {'r', "runs-per-test=N", &options_.runs, "Run each check this many times"},
               {'w', "workload=NAME", &workload_, "Run a small program to profile, instead of checks"},
               {0, "list-workloads", &lists_workloads_, "List those programs; with -v, also what they take"},
               {'S', "sequential", cli::ignored(), ""},
               {0, "objdump", cli::ignored(cli::Action::Takes::value), ""},
           } +
           cli::refused_options("j:junit p:parallel dso failure-snippet-lines record-ctl");
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    options_.verbose = context.notes.verbosity() > 0;
    options_.forks = !stays_in_process_;
    if (lists_workloads_) return list_workloads(context.out);
    if (workload_) return run_workload(*workload_, operands).map([] { return Exit{}; });
    if (options_.runs == 0) return fail_usage("cannot use -r 0", "each check must run at least once");

    const bool lists = !operands.empty() && operands.front() == "list";
    Words words;
    for (const std::string& operand : operands.subspan(lists ? 1 : 0)) {
      for (const std::string_view word : split_list(operand)) words.emplace_back(word);
    }
    const auto chosen = SONDE_TRY(choose_checks(words));
    if (!lists) return run_chosen(chosen, context);
    list_checks(context.out, chosen);
    return {};
  }

 private:
  Exit list_workloads(Output& out) const {
    for (const Workload& workload : all_workloads()) {
      out.line(options_.verbose ? fmt::format("{} [{}]", workload.name, workload.operands)
                                : std::string(workload.name));
    }
    return {};
  }

  Result<Exit> run_chosen(std::span<const NumberedCheck> chosen, Context& context) {
    if (!left_out_.empty()) {
      const auto left_out = SONDE_TRY(choose_checks(left_out_));
      for (const NumberedCheck& one : left_out) options_.left_out.push_back(one.number);
    }
    const auto run = [&](const Words& words) { return run_for_check(context, words); };
    const auto outcome = SONDE_TRY(run_checks(chosen, options_, context.kernel, run, context.out, context.notes));
    if (outcome.stop_signal) return Exit::by_signal(outcome.stop_signal);
    if (outcome.failures == 0) return {};
    return fail(counted(outcome.failures, "check") + " failed", {},
                "'sonde test -v NUMBER' shows what one did, and `sonde doctor` what is allowed here");
  }

  SelfTestOptions options_;
  std::vector<std::string> left_out_;
  std::optional<std::string> workload_;
  bool stays_in_process_ = false;
  bool lists_workloads_ = false;
};

}  // namespace

extern const CommandInfo test_command{"test", "[list] [NUMBER|NAME...]", "Check that sonde works on this kernel",
                                      make_command<SelfTestCommand>};

}  // namespace sonde::features
