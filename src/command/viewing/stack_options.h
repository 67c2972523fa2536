// The options by which `flame`, `view` and `export` choose their stacks, and the reading of those stacks.
#pragma once
#include "command/input_options.h"
#include "profile/stacks/stack_collection.h"
#include "profile/stacks/stack_measure.h"
#include "profile/stacks/stack_views.h"

namespace sonde::command {

struct ReadStacks {
  profile::StackProfile profile;
  std::shared_ptr<resolve::Recording> recording;                      // Null for folded stacks.
  absl::flat_hash_map<profile::StackFrame, resolve::FrameId> places;  // As in CollectedStacks.
};

struct StackOptions {
  enum class Weight { automatic, samples, period };

  InputOptions input;
  resolve::FilterOptions filter;
  profile::Query query;
  profile::StackDetails details;
  std::optional<std::string> caller_pattern;
  bool needs_caller = false;
  std::optional<double> idle_share;  // If set, threads that ran for less than this of their time are hidden.
  std::string event;
  std::optional<profile::StackRoots> roots;
  Weight weight = Weight::automatic;
  bool marks_kinds = false;

  bool wants_command_lines() const { return details.command_lines || roots == profile::StackRoots::command_line; }

  Result<> choose_heap_view(std::string_view text);

  // All but -e, whose meaning each command has to explain.
  cli::OptionTable table();

  Result<ReadStacks> read_recording(const std::string& path, Context& context) const;
  // Fails if an option has been given that only a recording can follow.
  Result<> check_suits_folded(std::string_view path) const;
  void hide_idle_threads(profile::StackProfile& profile, Notes& notes) const;

  // For a format that shows just one. Says which others there are.
  Result<profile::StackMeasure> choose_measure(const profile::StackProfile& profile, Notes& notes) const;
  void write_folded(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure) const;
};

}  // namespace sonde::command
