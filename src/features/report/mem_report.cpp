// `mem report`: `report --mem-mode`, with a sample count and a few letters of its own.
#include "cli/borrowed_options.h"
#include "events/memory_events.h"
#include "features/report/report_command.h"

namespace sonde::features {
namespace {

class MemReport : public ReportCommand {
 public:
  cli::OptionTable options() override {
    return cli::overriding(
        cli::OptionTable{
            {'t', "type=KINDS", cli::parsed_into(&kinds_, events::parse_access_kinds),
             "What was recorded; 'store' leaves out the latencies"},
            {'x', "field-separator=TEXT", &settings().style.columns.separator, "Put this between columns"},
        } + cli::refused_options("D:dump-raw-samples p:phys-data T:type-profile data-page-size"),
        ReportCommand::options());
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    settings().memory = true;
    settings().layout.samples = true;
    if (!kinds_.loads && settings().layout.sort.empty())
      settings().layout.sort = "mem,sym,dso,symbol_daddr,dso_daddr,tlb,locked";
    return ReportCommand::run(operands, context);
  }

 private:
  events::AccessKinds kinds_{.loads = true, .stores = true};
};

}  // namespace

extern const CommandInfo mem_report_command{"mem report", "[SYMBOL]",
                                            "Show which loads and stores cost the most, and where their data was",
                                            make_command<MemReport>};

}  // namespace sonde::features
