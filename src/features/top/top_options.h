// The command line of `top`: the events and targets of `record`, and the views of `report`.
#pragma once
#include <chrono>

#include "capture/live_run.h"
#include "command/viewing/report_options.h"
#include "profile/tables/snapshot.h"

namespace sonde::features {

struct TopOptions : capture::LiveOptions {
  command::ReportOptions view;
  profile::Arrangement arrangement;
  std::chrono::milliseconds interval{2000};
  size_t entries = 0;  // 0 for as many as fit.
  uint64_t least_period = 0;
  bool zeroes = false;
  bool is_own_only = false;  // The whole machine was wanted, and is not allowed.

  cli::OptionTable table();
  // Works out what the options imply for each other, and what is to be measured.
  Result<> settle(Context& context);
  std::string describe_target(const capture::Target& chosen) const;
};

}  // namespace sonde::features
