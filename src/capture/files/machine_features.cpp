#include "capture/files/machine_features.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"
#include "kernel/machine.h"
#include "kernel/private_group.h"
#include "perfdata/tracing_data.h"

namespace sonde::capture {
namespace {

using perfdata::Feature;

constexpr std::string_view cpu_folder = "/sys/devices/system/cpu";
constexpr std::string_view node_folder = "/sys/devices/system/node";
constexpr std::string_view pmu_folder = "/sys/bus/event_source/devices";

// In a file of "key: value" lines, the first value whose key is this, or ends in this word.
std::string_view value_of_key(std::string_view text, std::string_view key) {
  for (LineReader lines(text); auto line = lines.next();) {
    const std::string_view found = trim(take_until(*line, ':'));
    if (found == key || found.ends_with(fmt::format(" {}", key))) return trim(*line);
  }
  return {};
}

uint64_t kilobytes_of_key(std::string_view text, std::string_view key) {
  std::string_view value = value_of_key(text, key);
  return parse_unsigned(take_word(value)).value_or(0);
}

std::vector<int> numa_node_numbers(kernel::Kernel& kernel) {
  return kernel::read_cpu_list(kernel, fmt::format("{}/online", node_folder)).value_or(std::vector<int>());
}

// The items of a section that starts with their number.
struct CountedItems {
  Bytes bytes;
  uint32_t count = 0;

  ByteWriter add() {
    ++count;
    return ByteWriter(bytes);
  }
  void append_to(Feature feature, perfdata::Features& features) const {
    features.append(feature, std::as_bytes(std::span(&count, 1)));
    features.append(feature, bytes);
  }
};

void describe_processor(kernel::Kernel& kernel, perfdata::Features& features) {
  const std::string info = kernel.read_file("/proc/cpuinfo").value_or("");
  if (const auto model = value_of_key(info, "model name"); !model.empty())
    features.set_text(Feature::cpu_description, model);
  if (const auto vendor = value_of_key(info, "vendor_id"); !vendor.empty()) {
    features.set_text(Feature::cpu_id, fmt::format("{},{},{},{}", vendor, value_of_key(info, "cpu family"),
                                                   value_of_key(info, "model"), value_of_key(info, "stepping")));
  } else if (const auto id =
                 kernel::read_line(kernel, fmt::format("{}/cpu0/regs/identification/midr_el1", cpu_folder))) {
    features.set_text(Feature::cpu_id, *id);
  }
}

void describe_topology(kernel::Kernel& kernel, const std::vector<int>& online, perfdata::Features& features) {
  const std::vector<int> present =
      kernel::read_cpu_list(kernel, fmt::format("{}/present", cpu_folder)).value_or(online);
  perfdata::CpuTopology topology;
  topology.places.resize(std::max(present.empty() ? 0 : present.back(), online.empty() ? 0 : online.back()) + 1);
  for (const int cpu : online) {
    const auto path = [cpu](std::string_view name) {
      return fmt::format("{}/cpu{}/topology/{}", cpu_folder, cpu, name);
    };
    const auto number = [&](std::string_view name) -> int32_t {
      return kernel::read_number(kernel, path(name)).value_or(-1);
    };
    const auto add_once = [&](std::string_view name, std::vector<std::string>& lists) {
      const auto list = kernel::read_line(kernel, path(name));
      if (list && std::ranges::count(lists, *list) == 0) lists.push_back(*list);
    };
    topology.places[cpu] = {number("core_id"), number("physical_package_id"), number("die_id")};
    add_once("core_siblings_list", topology.socket_cpus);
    add_once("thread_siblings_list", topology.core_cpus);
    add_once("die_cpus_list", topology.die_cpus);
  }
  features.set_cpu_count({static_cast<uint32_t>(topology.places.size()), static_cast<uint32_t>(online.size())});
  features.set_cpu_topology(topology);
}

void describe_caches(kernel::Kernel& kernel, const std::vector<int>& online, perfdata::Features& features) {
  CountedItems caches;
  for (int index = 0;; ++index) {
    std::set<int> covered;
    for (const int cpu : online) {
      const auto path = [&](std::string_view name) {
        return fmt::format("{}/cpu{}/cache/index{}/{}", cpu_folder, cpu, index, name);
      };
      const auto sharers =
          covered.contains(cpu) ? std::nullopt : kernel::read_cpu_list(kernel, path("shared_cpu_list"));
      if (!sharers) continue;
      covered.insert(sharers->begin(), sharers->end());
      ByteWriter writer = caches.add();
      for (const char* name : {"level", "coherency_line_size", "number_of_sets", "ways_of_associativity"}) {
        writer.write<uint32_t>(kernel::read_number(kernel, path(name)).value_or(0));
      }
      for (const char* name : {"type", "size"}) {
        perfdata::write_feature_string(writer, kernel::read_line(kernel, path(name)).value_or(""));
      }
      perfdata::write_feature_string(writer, format_cpu_list(*sharers));
    }
    if (covered.empty()) break;
  }
  if (caches.count == 0) return;
  constexpr uint32_t version = 1;
  features.append(Feature::cache, std::as_bytes(std::span(&version, 1)));
  caches.append_to(Feature::cache, features);
}

void describe_memory(kernel::Kernel& kernel, perfdata::Features& features) {
  features.set_number(Feature::total_memory,
                      kilobytes_of_key(kernel.read_file("/proc/meminfo").value_or(""), "MemTotal"));
  std::vector<perfdata::NumaNode> nodes;
  for (const int node : numa_node_numbers(kernel)) {
    const std::string info = kernel.read_file(fmt::format("{}/node{}/meminfo", node_folder, node)).value_or("");
    nodes.push_back({static_cast<uint32_t>(node), kilobytes_of_key(info, "MemTotal"), kilobytes_of_key(info, "MemFree"),
                     kernel::read_line(kernel, fmt::format("{}/node{}/cpulist", node_folder, node)).value_or("")});
  }
  if (!nodes.empty()) features.set_numa_nodes(nodes);
}

CountedItems capabilities_of(kernel::Kernel& kernel, const std::string& pmu) {
  const std::string folder = fmt::format("{}/{}/caps", pmu_folder, pmu);
  CountedItems capabilities;
  for (const std::string& name : kernel::names_in(kernel, folder)) {
    ByteWriter writer = capabilities.add();
    perfdata::write_feature_string(writer, name);
    perfdata::write_feature_string(writer, kernel::read_line(kernel, fmt::format("{}/{}", folder, name)).value_or(""));
  }
  return capabilities;
}

void describe_pmus(kernel::Kernel& kernel, perfdata::Features& features) {
  std::vector<perfdata::PmuMapping> mappings;
  CountedItems core_types, capable_pmus;
  for (const std::string& pmu : kernel::names_in(kernel, std::string(pmu_folder))) {
    const auto type = kernel::read_number(kernel, fmt::format("{}/{}/type", pmu_folder, pmu));
    if (!type) continue;
    mappings.push_back({static_cast<uint32_t>(*type), pmu});
    if (const auto cpus = kernel::read_line(kernel, fmt::format("{}/{}/cpus", pmu_folder, pmu))) {
      ByteWriter writer = core_types.add();
      perfdata::write_feature_string(writer, pmu);
      perfdata::write_feature_string(writer, *cpus);
    }
    const CountedItems capabilities = capabilities_of(kernel, pmu);
    if (capabilities.count > 0 && pmu == "cpu") {
      capabilities.append_to(Feature::cpu_pmu_caps, features);
    } else if (capabilities.count > 0) {
      ByteWriter writer = capable_pmus.add();
      writer.write<uint32_t>(capabilities.count);
      writer.append(capabilities.bytes);
      perfdata::write_feature_string(writer, pmu);
    }
  }
  if (!mappings.empty()) features.set_pmu_mappings(mappings);
  if (core_types.count > 1) core_types.append_to(Feature::hybrid_topology, features);
  if (capable_pmus.count > 0) capable_pmus.append_to(Feature::pmu_caps, features);
}

// Which blocks of physical memory each node has.
void describe_memory_blocks(kernel::Kernel& kernel, perfdata::Features& features) {
  const auto block_size =
      parse_hex(kernel::read_line(kernel, "/sys/devices/system/memory/block_size_bytes").value_or(""));
  const std::vector<int> nodes = numa_node_numbers(kernel);
  if (!block_size || nodes.empty()) return;
  Bytes bytes;
  ByteWriter writer(bytes);
  constexpr uint64_t version = 1;
  writer.write<std::array<uint64_t, 3>>({version, *block_size, nodes.size()});
  for (const int node : nodes) {
    std::vector<uint64_t> bitmap;
    for (const std::string& name : kernel::names_in(kernel, fmt::format("{}/node{}", node_folder, node))) {
      constexpr std::string_view prefix = "memory";
      const auto block = name.starts_with(prefix) ? parse_unsigned(name.substr(prefix.size())) : std::nullopt;
      if (!block) continue;
      bitmap.resize(std::max<size_t>(bitmap.size(), *block / 64 + 1));
      bitmap[*block / 64] |= 1ULL << *block % 64;
    }
    // The node's size in blocks, and then the bitmap with its own size.
    writer.write<std::array<uint64_t, 3>>({static_cast<uint64_t>(node), bitmap.size() * 64, bitmap.size() * 64});
    writer.append(std::as_bytes(std::span(bitmap)));
  }
  features.set(Feature::memory_topology, std::move(bytes));
}

// A reading of the clock beside the time of day, so that readers can convert.
void describe_clock(int32_t clock, perfdata::Features& features) {
  const auto nanoseconds = [](int (*read)(clockid_t, timespec*), clockid_t id) -> uint64_t {
    timespec time{};
    read(id, &time);
    return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
  };
  features.set_number(Feature::clock_id, nanoseconds(::clock_getres, clock));
  Bytes bytes;
  ByteWriter writer(bytes);
  constexpr uint32_t version = 1;
  writer.write<std::array<uint32_t, 2>>({version, static_cast<uint32_t>(clock)});
  writer.write<std::array<uint64_t, 2>>(
      {nanoseconds(::clock_gettime, CLOCK_REALTIME), nanoseconds(::clock_gettime, clock)});
  features.set(Feature::clock_data, std::move(bytes));
}

// An event's name may have been changed or given modifiers, so a tracepoint is found by its number if need be.
std::optional<std::string> tracepoint_name_of(kernel::Kernel& kernel, const std::string& tracefs,
                                              const perfdata::Event& event) {
  const auto is_it = [&](std::string_view system, std::string_view name) {
    return kernel::read_number(kernel, fmt::format("{}/events/{}/{}/id", tracefs, system, name)) ==
           static_cast<int64_t>(event.attr.config);
  };
  std::string_view rest = event.name;
  const std::string_view system = take_until(rest, ':'), name = rest.substr(0, rest.find_first_of(":/"));
  if (is_it(system, name)) return fmt::format("{}:{}", system, name);
  const std::vector<std::string> folders = kernel::names_in(kernel, tracefs + "/events");
  for (const std::string& folder : folders) {
    if (kernel::without_private_part(folder) == system && is_it(folder, name))
      return fmt::format("{}:{}", folder, name);
  }
  for (const std::string& folder : folders) {
    for (const std::string& entry : kernel::names_in(kernel, fmt::format("{}/events/{}", tracefs, folder))) {
      if (is_it(folder, entry)) return fmt::format("{}:{}", folder, entry);
    }
  }
  return std::nullopt;
}

}  // namespace

perfdata::Features describe_machine(kernel::Kernel& kernel) {
  perfdata::Features features;
  features.set_text(Feature::hostname, kernel::read_line(kernel, "/proc/sys/kernel/hostname").value_or(""));
  features.set_text(Feature::os_release, kernel.release());
  features.set_text(Feature::arch, kernel.architecture());
  const std::vector<int> online = kernel::online_cpus(kernel);
  describe_processor(kernel, features);
  describe_topology(kernel, online, features);
  describe_caches(kernel, online, features);
  describe_memory(kernel, features);
  describe_pmus(kernel, features);
  return features;
}

void describe_event_needs(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                          perfdata::Features& features) {
  const auto any_samples = [events](uint64_t field) {
    return std::ranges::any_of(events, [field](const perfdata::Event& event) { return event.attr.samples(field); });
  };
  if (events.front().attr.use_clockid) describe_clock(events.front().attr.clockid, features);
  if (any_samples(perfdata::sample_field::phys_addr)) describe_memory_blocks(kernel, features);
  // The section makes readers show branches by default, which is not what a call stack in the branch record is for.
  if (std::ranges::any_of(events, [](const perfdata::Event& event) {
        return event.attr.samples(perfdata::sample_field::branch_stack) &&
               !(event.attr.branch_sample_type & perfdata::branch_kind::call_stack);
      })) {
    features.set(Feature::branch_stack, {});
  }
}

Result<> describe_tracepoints(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                              perfdata::Features& features) {
  const auto is_tracepoint = [](const perfdata::Event& event) {
    return event.attr.type == perfdata::event_type::tracepoint;
  };
  if (std::ranges::none_of(events, is_tracepoint)) return {};
  const std::string tracefs = SONDE_TRY(kernel::find_tracefs(kernel));
  std::vector<std::string> names;
  for (const perfdata::Event& event : events) {
    if (!is_tracepoint(event)) continue;
    const auto name = tracepoint_name_of(kernel, tracefs, event);
    if (!name) return fail(fmt::format("cannot describe tracepoint '{}'", event.name), "tracefs does not list it");
    names.push_back(*name);
  }
  const auto read = [&](const std::string& path) -> Result<std::string> {
    auto text = kernel.read_file(fmt::format("{}/{}", tracefs, path));
    if (!text) return fail_errno(fmt::format("cannot read {}/{}", tracefs, path), text.error());
    return *std::move(text);
  };
  perfdata::TracingData data = SONDE_TRY(perfdata::collect_tracing_data(names, read));
  for (perfdata::FormatFile& format : data.formats)
    format.system = std::string(kernel::without_private_part(format.system));
  features.set(perfdata::Feature::tracing_data, perfdata::encode_tracing_data(data));
  return {};
}

}  // namespace sonde::capture
