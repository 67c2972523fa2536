#include "text/header_text.h"

#include <ctime>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/output.h"
#include "base/text.h"
#include "perfdata/bpf_programs.h"
#include "perfdata/features.h"
#include "profile/keys/page_sizes.h"
#include "text/attr_text.h"
#include "text/evlist_text.h"

namespace sonde::text {
namespace {

std::string describe_bpf_function(const perfdata::BpfFunction& function) {
  return fmt::format("{} addr {:#x} size {}", printable(function.other_name), function.address, function.size);
}

void print_bpf_programs(Output& out, const perfdata::Features& features) {
  const perfdata::BpfPrograms programs = perfdata::decode_bpf_programs(features);
  if (programs.empty()) out.line("# bpf_prog_info empty");
  for (const auto& [id, program] : programs) {
    const std::vector<perfdata::BpfFunction> functions = program->functions();
    if (functions.size() == 1) {
      out.print("# bpf_prog_info {}: {}\n", id, describe_bpf_function(functions[0]));
      continue;
    }
    out.print("# bpf_prog_info {}:\n", id);
    for (size_t index = 0; index < functions.size(); ++index) {
      out.print("# \tsub_prog {}: {}\n", index, describe_bpf_function(functions[index]));
    }
  }
}

void print_bpf_type_tables(Output& out, const perfdata::Features& features) {
  const auto tables = perfdata::decode_bpf_types(features);
  if (tables.empty()) out.line("# btf info empty");
  for (const auto& [id, table] : tables) out.print("# btf info of id {}\n", id);
}

using perfdata::Feature;
using perfdata::Features;

// clang-format off
constexpr const char* feature_labels[] = {
    "", "TRACING_DATA", "BUILD_ID", "HOSTNAME", "OSRELEASE", "VERSION", "ARCH", "NRCPUS", "CPUDESC", "CPUID",
    "TOTAL_MEM", "CMDLINE", "EVENT_DESC", "CPU_TOPOLOGY", "NUMA_TOPOLOGY", "BRANCH_STACK", "PMU_MAPPINGS", "GROUP_DESC",
    "AUXTRACE", "STAT", "CACHE", "SAMPLE_TIME", "MEM_TOPOLOGY", "CLOCKID", "DIR_FORMAT", "BPF_PROG_INFO", "BPF_BTF",
    "COMPRESSED", "CPU_PMU_CAPS", "CLOCK_DATA", "HYBRID_TOPOLOGY", "PMU_CAPS", "CPU_DOMAIN_INFO", "E_MACHINE",
    "CLN_SIZE"};
// clang-format on
static_assert(std::size(feature_labels) == static_cast<size_t>(Feature::first_unknown));

constexpr uint64_t header_ns_per_second = 1'000'000'000;

std::string next_text(ByteReader& reader) { return printable(perfdata::read_feature_string(reader)); }

// Calls `print_item` as often as the count that comes first says, while the bytes last.
template <typename Count = uint32_t>
void for_each_item(ByteReader& reader, const auto& print_item) {
  for (auto count = reader.read<Count>(); count > 0 && reader.remaining() > 0; --count) print_item();
}

std::string local_time(time_t seconds, const char* format) {
  tm parts{};
  char text[64];
  return localtime_r(&seconds, &parts) ? std::string(text, strftime(text, sizeof text, format, &parts)) : "?";
}

std::string header_seconds_text(uint64_t ns) {
  return fmt::format("{}.{:06}", ns / header_ns_per_second, ns % header_ns_per_second / 1000);
}

void print_command_line(Output& out, const Features& features) {
  out.write("# cmdline : ");
  for (const std::string& word : features.command_line()) out.print("{} ", printable(word));
  out.line();
}

void print_described_events(Output& out, const Features& features) {
  const std::vector<perfdata::PmuMapping> pmus = features.pmu_mappings();
  for (const perfdata::Event& event : features.described_events()) {
    out.print("# event : name = {}, ", printable(event.name));
    if (!event.ids.empty()) out.print(", id = {{ {} }}", fmt::join(event.ids, ", "));
    out.print(", {}\n", describe_attr(event, pmus, " = "));
  }
}

void print_cpu_topology(Output& out, const perfdata::CpuTopology& topology) {
  for (const std::string& cpus : topology.socket_cpus) out.print("# sibling sockets : {}\n", printable(cpus));
  for (const std::string& cpus : topology.die_cpus) out.print("# sibling dies    : {}\n", printable(cpus));
  for (const std::string& cpus : topology.core_cpus) out.print("# sibling threads : {}\n", printable(cpus));
  if (topology.places.empty()) out.line("# Core ID and Socket ID information is not available");
  for (size_t cpu = 0; cpu < topology.places.size(); ++cpu) {
    const auto& place = topology.places[cpu];
    const std::string die = topology.die_cpus.empty() ? "" : fmt::format(" Die ID {},", place.die);
    out.print("# CPU {}: Core ID {},{} Socket ID {}\n", cpu, place.core, die, place.socket);
  }
}

void print_numa_nodes(Output& out, const Features& features) {
  for (const perfdata::NumaNode& node : features.numa_nodes()) {
    out.print("# node{} meminfo  : total = {} kB, free = {} kB\n", node.number, node.total_kb, node.free_kb);
    out.print("# node{} cpu list : {}\n", node.number, printable(node.cpus));
  }
}

void print_pmu_mappings(Output& out, const Features& features) {
  std::vector<std::string> items;
  for (const auto& pmu : features.pmu_mappings())
    items.push_back(fmt::format("{} = {}", printable(pmu.name), pmu.type));
  if (items.empty()) items.emplace_back("not available");
  out.print("# pmu mappings: {}\n", fmt::join(items, ", "));
}

void print_event_groups(Output& out, const Features& features) {
  const std::vector<perfdata::Event> events = features.described_events();
  for (const perfdata::EventGroup& group : features.groups()) {
    if (group.size > 1 && group.leader + size_t{1} < events.size())
      out.print("# group: {}\n", group_text(group, events));
  }
}

void print_caches(Output& out, ByteReader reader) {
  out.line("# CPU cache info:");
  reader.read<uint32_t>();  // The version.
  for_each_item(reader, [&] {
    const auto level = reader.read<uint32_t>();
    reader.take(3 * sizeof(uint32_t));  // The line size, sets and ways.
    const std::string type = next_text(reader), size = next_text(reader), cpus = next_text(reader);
    out.print("#  L{} {:<15} {:>8} [{}]\n", level, type, size, cpus);
  });
}

void print_sample_time(Output& out, perfdata::TimeSpan span) {
  out.print("# time of first sample : {}\n", header_seconds_text(span.first));
  out.print("# time of last sample : {}\n", header_seconds_text(span.last));
  out.print("# sample duration : {:10.3f} ms\n", static_cast<double>(span.last - span.first) / 1e6);
}

void print_memory_nodes(Output& out, ByteReader reader) {
  reader.read<uint64_t>();  // The version.
  const auto block_size = reader.read<uint64_t>();
  out.print("# memory nodes (nr {}, block size {:#x}):\n", ByteReader(reader).read<uint64_t>(), block_size);
  for_each_item<uint64_t>(reader, [&] {
    const auto node = reader.read<uint64_t>();
    reader.read<uint64_t>();  // The size of the bitmap, which follows again.
    const auto bits = reader.read<uint64_t>();
    std::vector<int> blocks;
    for (uint64_t first = 0; first < bits && reader.ok(); first += 64) {
      for (auto word = reader.read<uint64_t>(); word; word &= word - 1)
        blocks.push_back(first + std::countr_zero(word));
    }
    out.print("#  {:3} [{}]: {}\n", node, profile::short_size(block_size * blocks.size()), format_cpu_list(blocks));
  });
}

void print_compression(Output& out, ByteReader reader) {
  reader.read<uint32_t>();  // The version.
  const auto type = reader.read<uint32_t>(), level = reader.read<uint32_t>(), ratio = reader.read<uint32_t>();
  out.print("# compressed : {}, level = {}, ratio = {}\n", type == 1 ? "Zstd" : "Unknown", level, ratio);
}

std::string read_capabilities(ByteReader& reader) {
  std::vector<std::string> items;
  for_each_item(reader, [&] {
    const std::string name = next_text(reader);
    items.push_back(name + "=" + next_text(reader));
  });
  return items.empty() ? "not available" : fmt::to_string(fmt::join(items, ", "));
}

void print_clock(Output& out, ByteReader reader) {
  static constexpr const char* names[] = {"realtime", "monotonic", "", "",   "monotonic_raw", "", "", "boottime",
                                          "",         "",          "", "tai"};
  reader.read<uint32_t>();  // The version.
  const auto id = reader.read<uint32_t>();
  const auto wall = reader.read<uint64_t>(), clock = reader.read<uint64_t>();
  const char* name = id < std::size(names) && *names[id] ? names[id] : "(not found)";
  out.print("# clockid: {} ({})\n", name, id);
  out.print("# reference time: {}.{:06} = {} (TOD) = {}.{:09} ({})\n", local_time(wall / header_ns_per_second, "%F %T"),
            wall % header_ns_per_second / 1000, header_seconds_text(wall), clock / header_ns_per_second,
            clock % header_ns_per_second, name);
}

bool is_only_in_extended(Feature feature) {
  return feature == Feature::cpu_topology || feature == Feature::numa_topology || feature == Feature::cache ||
         feature == Feature::memory_topology || feature == Feature::hybrid_topology;
}

}  // namespace

void print_feature(Output& out, const Features& features, Feature feature, bool extended) {
  if (!extended && is_only_in_extended(feature)) {
    return out.print("# {} info available, use -I to display\n", feature_labels[static_cast<size_t>(feature)]);
  }
  ByteReader reader = features.reader(feature);
  switch (feature) {
    case Feature::hostname:
      return out.print("# hostname : {}\n", next_text(reader));
    case Feature::os_release:
      return out.print("# os release : {}\n", next_text(reader));
    case Feature::version:
      return out.print("# perf version : {}\n", next_text(reader));
    case Feature::arch:
      return out.print("# arch : {}\n", next_text(reader));
    case Feature::cpu_count: {
      const auto count = features.cpu_count().value_or(perfdata::CpuCount{});
      return out.print("# nrcpus online : {}\n# nrcpus avail : {}\n", count.online, count.available);
    }
    case Feature::cpu_description:
      return out.print("# cpudesc : {}\n", next_text(reader));
    case Feature::cpu_id:
      return out.print("# cpuid : {}\n", next_text(reader));
    case Feature::total_memory:
      return out.print("# total memory : {} kB\n", reader.read<uint64_t>());
    case Feature::command_line:
      return print_command_line(out, features);
    case Feature::event_description:
      return print_described_events(out, features);
    case Feature::cpu_topology:
      return print_cpu_topology(out, features.cpu_topology());
    case Feature::numa_topology:
      return print_numa_nodes(out, features);
    case Feature::branch_stack:
      return out.line("# contains samples with branch stack");
    case Feature::pmu_mappings:
      return print_pmu_mappings(out, features);
    case Feature::group_description:
      return print_event_groups(out, features);
    case Feature::auxtrace:
      return out.line("# contains AUX area data (e.g. instruction trace)");
    case Feature::stat:
      return out.line("# contains stat data");
    case Feature::cache:
      return print_caches(out, reader);
    case Feature::sample_time:
      return print_sample_time(out, features.sample_time().value_or(perfdata::TimeSpan{}));
    case Feature::memory_topology:
      return print_memory_nodes(out, reader);
    case Feature::clock_id:
      return out.print("# clockid frequency: {} MHz\n", reader.read<uint64_t>() * 1000);
    case Feature::directory_format:
      return out.print("# directory data version : {}\n", reader.read<uint64_t>());
    case Feature::bpf_program_info:
      return print_bpf_programs(out, features);
    case Feature::bpf_btf:
      return print_bpf_type_tables(out, features);
    case Feature::compressed:
      return print_compression(out, reader);
    case Feature::cpu_pmu_caps:
      return out.print("# cpu pmu capabilities: {}\n", read_capabilities(reader));
    case Feature::clock_data:
      return print_clock(out, reader);
    case Feature::hybrid_topology:
      out.line("# hybrid cpu system:");
      return for_each_item(reader, [&] {
        const std::string pmu = next_text(reader);
        out.print("# {} cpu list : {}\n", pmu, next_text(reader));
      });
    case Feature::pmu_caps:
      return for_each_item(reader, [&] {
        const std::string capabilities = read_capabilities(reader);
        out.print("# {} pmu capabilities: {}\n", next_text(reader), capabilities);
      });
    case Feature::elf_machine:
      out.print("# e_machine : {}\n", reader.read<uint32_t>());
      return out.print("#   e_flags : {}\n", reader.read<uint32_t>());
    case Feature::cache_line_size:
      return out.print("# cacheline size: {}\n", reader.read<uint32_t>());
    default:
      return;
  }
}

void print_header(Output& out, const perfdata::Metadata& metadata, bool extended) {
  const perfdata::FileSection data = metadata.header.data;
  out.line("# ========");
  out.print("# captured on    : {}\n", local_time(metadata.modified_time, "%a %b %e %T %Y"));
  out.line("# header version : 1");
  out.print("# data offset    : {}\n# data size      : {}\n", data.offset, data.size);
  out.print("# feat offset    : {}\n", data.offset + data.size);
  if (metadata.is_pipe) out.line("# ========\n#");
  for (const auto& [feature, bytes] : metadata.features.sections()) {
    print_feature(out, metadata.features, feature, extended);
  }
  if (metadata.is_pipe) return;

  out.write("# missing features: ");
  for (uint32_t number = 1; number < std::size(feature_labels); ++number) {
    if (!metadata.features.has(Feature{number})) out.print("{} ", feature_labels[number]);
  }
  out.line("\n# ========\n#");
}

}  // namespace sonde::text
