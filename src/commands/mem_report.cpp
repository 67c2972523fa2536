// `mem report`: `report --mem-mode`, with a sample count and a few letters of its own.
#include "base/text.h"
#include "cli/borrowed_options.h"
#include "commands/report_command.h"

namespace sonde::commands {
namespace {

class MemReport : public ReportCommand {
 public:
  cli::OptionTable options() override {
    const auto set_kinds = [this](std::string_view text) -> Result<> {
      const std::string kinds = lower_case(text);
      const auto is_kind = [](std::string_view kind) { return kind == "load" || kind == "store"; };
      if (!std::ranges::all_of(split_list(kinds), is_kind)) return cli::bad_value("it takes load, store or load,store");
      has_loads_ = kinds.find("load") != std::string::npos;
      return {};
    };
    return cli::overriding(
        cli::OptionTable{
            {'t', "type=KINDS", cli::with_value(set_kinds), "What was recorded; 'store' leaves out the latencies"},
            {'x', "field-separator=TEXT", &settings().style.columns.separator, "Put this between columns"},
        } + cli::refused_options("D:dump-raw-samples p:phys-data T:type-profile data-page-size"),
        ReportCommand::options());
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    settings().memory = true;
    settings().layout.samples = true;
    if (!has_loads_ && settings().layout.sort.empty())
      settings().layout.sort = "mem,sym,dso,symbol_daddr,dso_daddr,tlb,locked";
    return ReportCommand::run(operands, context);
  }

 private:
  bool has_loads_ = true;
};

}  // namespace

extern const CommandInfo mem_report_command{"mem report", "[SYMBOL]",
                                            "Show which loads and stores cost the most, and where their data was",
                                            make_command<MemReport>};

}  // namespace sonde::commands
