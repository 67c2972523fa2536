// `report`, which `mem report` builds on.
#pragma once
#include "commands/report_options.h"

namespace sonde::commands {

class ReportCommand : public Command {
 public:
  cli::OptionTable options() override { return options_.table(); }
  cli::OptionTable config_keys() override;
  Result<Exit> run(std::span<const std::string> operands, Context& context) override;

 protected:
  ReportOptions& settings() { return options_; }

 private:
  Result<> print_listing(resolve::Recording& recording, Context& context) const;
  Result<> print_profile(resolve::Recording& recording, Context& context);

  ReportOptions options_;
  bool may_browse_ = true;
};

}  // namespace sonde::commands
