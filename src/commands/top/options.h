// The command line of `top`: the events and targets of `record`, and the views of `report`.
#pragma once
#include <chrono>

#include "analysis/sample_counts.h"
#include "commands/report_options.h"
#include "commands/stack_sampling.h"

namespace sonde::commands {

struct TopOptions {
  capture::TargetOptions target;
  capture::SessionOptions session;
  ReportOptions view;
  analysis::Arrangement arrangement;
  std::chrono::milliseconds interval{2000};
  size_t entries = 0;  // 0 for as many as fit.
  bool zeroes = false;
  StackSampling stacks;
  bool is_own_only = false;  // The whole machine was wanted, and is not allowed.

  cli::OptionTable table();
  // Works out what the options imply for each other, and what is to be measured.
  Result<capture::Target> settle(Context& context);
  std::string describe_target(const capture::Target& chosen) const;
};

}  // namespace sonde::commands
