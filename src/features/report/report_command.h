// `report`, which `mem report` builds on.
#pragma once
#include "command/viewing/report_options.h"

namespace sonde::features {

class ReportCommand : public Command {
 public:
  cli::OptionTable options() override { return options_.table(); }
  cli::OptionTable config_keys() override;
  Result<Exit> run(std::span<const std::string> operands, Context& context) override;

 protected:
  command::ReportOptions& settings() { return options_; }

 private:
  Result<> print_listing(resolve::Recording& recording, Context& context) const;
  Result<> print_profile(resolve::Recording& recording, Context& context);

  command::ReportOptions options_;
  bool may_browse_ = true;
};

}  // namespace sonde::features
