#include "commands/command.h"

namespace sonde::commands {

// Each is defined in the file of its name.
extern const CommandInfo record_command;
extern const CommandInfo report_command;
extern const CommandInfo top_command;
extern const CommandInfo annotate_command;
extern const CommandInfo script_command;
extern const CommandInfo diff_command;
extern const CommandInfo script_report_command;
extern const CommandInfo script_flamegraph_command;
extern const CommandInfo flame_command;
extern const CommandInfo export_command;
extern const CommandInfo data_convert_command;
extern const CommandInfo buildid_list_command;
extern const CommandInfo buildid_cache_command;
extern const CommandInfo archive_command;
extern const CommandInfo inject_command;
extern const CommandInfo evlist_command;
extern const CommandInfo stat_command;
extern const CommandInfo stat_record_command;
extern const CommandInfo stat_report_command;
extern const CommandInfo trace_command;
extern const CommandInfo trace_record_command;
extern const CommandInfo list_command;
extern const CommandInfo mem_record_command;
extern const CommandInfo c2c_record_command;
extern const CommandInfo mem_report_command;
extern const CommandInfo c2c_report_command;
extern const CommandInfo config_command;
extern const CommandInfo manual_command;
extern const CommandInfo sched_record_command;
extern const CommandInfo sched_latency_command;
extern const CommandInfo sched_timehist_command;
extern const CommandInfo sched_map_command;
extern const CommandInfo sched_script_command;
extern const CommandInfo lock_record_command;
extern const CommandInfo lock_contention_command;
extern const CommandInfo lock_script_command;
extern const CommandInfo probe_command;
extern const CommandInfo kallsyms_command;
extern const CommandInfo doctor_command;
extern const CommandInfo test_command;
extern const CommandInfo check_command;
extern const CommandInfo version_command;

std::span<const CommandInfo* const> all_commands() {
  static constexpr const CommandInfo* commands[] = {
      // clang-format off
      &record_command,
      &report_command,
      &top_command,
      &annotate_command,
      &script_command,
      &diff_command,
      &script_report_command,
      &script_flamegraph_command,
      &flame_command,
      &export_command,
      &data_convert_command,
      &stat_command,
      &stat_record_command,
      &stat_report_command,
      &trace_command,
      &trace_record_command,
      &list_command,
      &probe_command,
      &evlist_command,
      &inject_command,
      &buildid_list_command,
      &buildid_cache_command,
      &archive_command,
      &mem_record_command,
      &mem_report_command,
      &c2c_record_command,
      &c2c_report_command,
      &config_command,
      &manual_command,
      &sched_record_command,
      &sched_latency_command,
      &sched_timehist_command,
      &sched_map_command,
      &sched_script_command,
      &lock_record_command,
      &lock_contention_command,
      &lock_script_command,
      &kallsyms_command,
      &doctor_command,
      &test_command,
      &check_command,
      &version_command,
      // clang-format on
  };
  return commands;
}

}  // namespace sonde::commands
