// The feature sections: what a recording says about its machine and itself. They are kept as stored, so that any can
// be copied to another file, and decoded when asked for. A missing or damaged one decodes as empty.
#pragma once
#include <map>
#include <optional>
#include <string>

#include "base/build_id.h"
#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "base/result.h"
#include "perfdata/event.h"
#include "perfdata/record.h"

namespace sonde::perfdata {

enum class Feature : uint32_t {
  tracing_data = 1,
  build_id,
  hostname,
  os_release,
  version,
  arch,
  cpu_count,
  cpu_description,
  cpu_id,
  total_memory,
  command_line,
  event_description,
  cpu_topology,
  numa_topology,
  branch_stack,
  pmu_mappings,
  group_description,
  auxtrace,
  stat,
  cache,
  sample_time,
  memory_topology,
  clock_id,
  directory_format,
  bpf_program_info,
  bpf_btf,
  compressed,
  cpu_pmu_caps,
  clock_data,
  hybrid_topology,
  pmu_caps,
  cpu_domain_info,
  elf_machine,
  cache_line_size,
  first_unknown,
};
constexpr uint32_t feature_limit = 256;

struct BuildIdEntry {
  CpuMode cpu_mode = CpuMode::user;
  int32_t pid = -1;  // -1 for the host.
  BuildId build_id;
  std::string path;
};

struct CpuCount {
  uint32_t available = 0;
  uint32_t online = 0;
};

struct CpuTopology {
  struct Cpu {
    int32_t core = -1;
    int32_t socket = -1;
    int32_t die = -1;
  };
  std::vector<std::string> socket_cpus, core_cpus, die_cpus;  // CPU lists.
  std::vector<Cpu> places;                                    // By CPU number. Old files have none.
};

struct NumaNode {
  uint32_t number = 0;
  uint64_t total_kb = 0;
  uint64_t free_kb = 0;
  std::string cpus;
};

struct PmuMapping {
  uint32_t type = 0;
  std::string name;
};

// Its events write packets to an AUX area instead of samples.
inline bool is_trace_pmu(std::string_view name) {
  return name.starts_with("arm_spe") || name == "intel_pt" || name == "intel_bts" || name == "cs_etm";
}

struct TimeSpan {
  uint64_t first = 0;
  uint64_t last = 0;
};

// The strings of feature sections: a length, then padded text.
std::string read_feature_string(ByteReader& reader);
void write_feature_string(ByteWriter& writer, std::string_view text);

class Features {
 public:
  Features() = default;
  explicit Features(ByteOrder order) : order_(order) {}

  ByteOrder byte_order() const { return order_; }
  const std::map<Feature, Bytes>& sections() const { return sections_; }
  bool has(Feature feature) const { return sections_.contains(feature); }
  ByteSpan bytes(Feature feature) const;
  ByteReader reader(Feature feature) const { return ByteReader(bytes(feature), order_); }
  void set(Feature feature, Bytes bytes) { sections_[feature] = std::move(bytes); }
  void append(Feature feature, ByteSpan bytes);
  void erase(Feature feature) { sections_.erase(feature); }

  // For the sections that are one string, or one 64-bit number.
  std::string text(Feature feature) const;
  void set_text(Feature feature, std::string_view text);
  std::optional<uint64_t> number(Feature feature) const;
  void set_number(Feature feature, uint64_t number);

  std::vector<BuildIdEntry> build_ids() const;
  void set_build_ids(std::span<const BuildIdEntry> entries);
  std::vector<std::string> command_line() const;
  void set_command_line(std::span<const std::string> words);
  std::vector<Event> described_events() const;
  void set_described_events(std::span<const Event> events);
  std::vector<EventGroup> groups() const;
  void set_groups(std::span<const EventGroup> groups);
  std::optional<CpuCount> cpu_count() const;
  void set_cpu_count(CpuCount count);
  CpuTopology cpu_topology() const;
  void set_cpu_topology(const CpuTopology& topology);
  std::vector<NumaNode> numa_nodes() const;
  void set_numa_nodes(std::span<const NumaNode> nodes);
  std::vector<PmuMapping> pmu_mappings() const;
  void set_pmu_mappings(std::span<const PmuMapping> mappings);
  // What to add to a record's time for nanoseconds since 1970.
  Result<uint64_t> time_of_day_offset() const;
  std::optional<TimeSpan> sample_time() const;
  void set_sample_time(TimeSpan span);

 private:
  ByteWriter rewrite(Feature feature);

  ByteOrder order_ = ByteOrder::native;
  std::map<Feature, Bytes> sections_;
};

}  // namespace sonde::perfdata
