// The options by which `flame` and `export` choose their stacks, and the reading of those stacks.
#pragma once
#include "analysis/stack_counter.h"
#include "analysis/stack_measure.h"
#include "analysis/stack_views.h"
#include "commands/input_options.h"

namespace sonde::commands {

struct StackOptions {
  enum class Weight { automatic, samples, period };

  InputOptions input;
  resolve::FilterOptions filter;
  analysis::StackQuery query;
  std::optional<std::string> caller_pattern;
  bool needs_caller = false;
  std::optional<double> idle_share;  // If set, threads that ran for less than this of their time are hidden.
  std::string event;
  std::optional<analysis::StackRoots> roots;
  Weight weight = Weight::automatic;
  bool marks_kinds = false;

  bool wants_command_lines() const { return query.command_lines || roots == analysis::StackRoots::command_line; }

  // All but -e, whose meaning each command has to explain.
  cli::OptionTable table();

  Result<analysis::StackProfile> read_recording(const std::string& path, Context& context) const;
  // Fails if an option has been given that only a recording can follow.
  Result<> check_suits_folded(std::string_view path) const;
  void hide_idle_threads(analysis::StackProfile& profile, Notes& notes) const;

  // For a format that shows just one. Says which others there are.
  Result<analysis::StackMeasure> choose_measure(const analysis::StackProfile& profile, Notes& notes) const;
  void write_folded(Output& out, const analysis::StackProfile& profile, const analysis::StackMeasure& measure) const;
};

}  // namespace sonde::commands
