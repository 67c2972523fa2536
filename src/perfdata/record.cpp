#include "perfdata/record.h"

namespace sonde::perfdata {

std::string_view record_type_name(RecordType type) {
  // clang-format off
  static constexpr const char* from_kernel[] = {
      "", "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE", "MMAP2", "AUX",
      "ITRACE_START", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES", "KSYMBOL", "BPF_EVENT", "CGROUP",
      "TEXT_POKE", "AUX_OUTPUT_HW_ID", "CALLCHAIN_DEFERRED"};
  static constexpr const char* from_recorder[] = {
      "ATTR", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "FINISHED_ROUND", "ID_INDEX", "AUXTRACE_INFO", "AUXTRACE",
      "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT", "STAT_ROUND", "EVENT_UPDATE", "TIME_CONV",
      "FEATURE", "COMPRESSED", "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA", "SCHEDSTAT_CPU", "SCHEDSTAT_DOMAIN"};
  // clang-format on
  const auto number = static_cast<uint32_t>(type);
  const uint32_t recorder_index = number - static_cast<uint32_t>(RecordType::attr);
  if (number < std::size(from_kernel)) return from_kernel[number];
  return recorder_index < std::size(from_recorder) ? from_recorder[recorder_index] : "";
}

}  // namespace sonde::perfdata
