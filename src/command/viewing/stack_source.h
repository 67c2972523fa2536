// Where `flame` and `view` get their stacks: a recording, folded stacks, or a command or process that they record.
#pragma once
#include "base/file.h"
#include "command/record_command.h"
#include "command/viewing/stack_options.h"
#include "web/page_data.h"

namespace sonde::command {

class StackSource {
 public:
  cli::OptionTable options();
  StackOptions& stacks() { return stacks_; }
  const StackOptions& stacks() const { return stacks_; }

  // First of all.
  Result<> settle(std::span<const std::string> command);
  bool records() const { return records_; }
  bool records_running_tasks() const { return records_running_tasks_; }
  bool compares() const { return baseline_.has_value(); }
  const std::string& saved_path() const { return saved_; }
  std::vector<std::string> files() const;  // All that are read.

  // `started` is called once the file can be read, while the recording goes on.
  Result<Exit> record(std::span<const std::string> command, Context& context, std::function<void()> started = {});
  Result<ReadStacks> read(Context& context) const;
  Result<ReadStacks> read_baseline(Context& context) const;

  Result<profile::StackProfile> compare(profile::StackProfile before, profile::StackProfile after) const;
  Result<web::PageStart> page_start(std::span<const profile::StackMeasure> measures) const;

 private:
  cli::OptionTable noting_use(cli::OptionTable recording);
  Result<> take_heap_option(const cli::Action& for_recorder, std::string_view value);
  Result<> settle_target(capture::TargetOptions& target);

  StackOptions stacks_;
  std::optional<std::string> baseline_;
  std::optional<std::string> title_;
  std::string saved_;
  std::vector<std::string> p_values_;
  RecordCommand recorder_;
  bool has_recording_options_ = false;
  bool records_ = false;
  bool records_running_tasks_ = false;
  UniqueFd scratch_;  // A file without a name, which is gone however the command ends.
  std::string input_;
};

}  // namespace sonde::command
