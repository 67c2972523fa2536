#include "events/vendor_json.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/lines.h"
#include "base/regex.h"
#include "base/text.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

using JsonEntry = std::map<std::string, std::string, std::less<>>;

// The term that each field of an event becomes.
constexpr std::pair<std::string_view, std::string_view> json_terms[] = {
    {"ConfigCode", "config"}, {"CounterMask", "cmask"},     {"Invert", "inv"},
    {"EdgeDetect", "edge"},   {"AnyThread", "any"},         {"Equal", "eq"},
    {"PortMask", "ch_mask"},  {"FCMask", "fc_mask"},        {"NodeType", "type"},
    {"RdWrMask", "rdwrmask"}, {"EnAllCores", "enallcores"}, {"EnAllSlices", "enallslices"},
    {"SliceId", "sliceid"},   {"ThreadMask", "threadmask"},
};
constexpr std::pair<uint64_t, std::string_view> extra_register_terms[] = {
    {0x1a6, "offcore_rsp"}, {0x1a7, "offcore_rsp"}, {0x3f6, "ldlat"}, {0x3f7, "frontend"}};
// The files give the events of Intel's fixed counters no code, or one that older kernels do not know.
constexpr std::pair<std::string_view, uint64_t> fixed_counter_configs[] = {{"inst_retired.any", 0xc0},
                                                                           {"cpu_clk_unhalted.thread", 0x3c},
                                                                           {"cpu_clk_unhalted.thread_any", 0x3c},
                                                                           {"cpu_clk_unhalted.core", 0x3c},
                                                                           {"cpu_clk_unhalted.ref", 0x300}};
// NO_THRESHOLD_AND_NMI concerns only the events of a threshold, which are not counted.
constexpr std::pair<std::string_view, Metric::Ungrouped> metric_constraints[] = {
    {"NO_GROUP_EVENTS", Metric::Ungrouped::always},
    {"NO_GROUP_EVENTS_NMI", Metric::Ungrouped::with_watchdog},
    {"NO_NMI_WATCHDOG", Metric::Ungrouped::with_watchdog},
    {"NO_GROUP_EVENTS_SMT", Metric::Ungrouped::with_smt}};
// Units whose PMU has another name. The rest have their own, in lower case, perhaps after "uncore_".
constexpr std::pair<std::string_view, std::string_view> unit_pmus[] = {
    {"cbo", "uncore_cbox"},
    {"sbo", "uncore_sbox"},
    {"qpi ll", "uncore_qpi"},
    {"upi ll", "uncore_upi"},
    {"imph-u", "uncore_arb"},
    {"l3pmc", "amd_l3"},
    {"dfpmc", "amd_df"},
    {"umcpmc", "amd_umc"},
    {"cpu", ""},
    {"core", ""},
    {"default_core", ""},
};

std::string field_of(const JsonEntry& entry, std::string_view key) {
  const auto found = entry.find(key);
  return found == entry.end() ? "" : found->second;
}

// An event that can use either of two registers lists both, and the kernel chooses.
Result<uint64_t> number_of(const JsonEntry& entry, std::string_view key) {
  const std::string text = lower_case(field_of(entry, key));
  std::string_view rest = text;
  const std::string_view first = trim(take_until(rest, ','));
  if (first.empty() || first == "null") return 0;
  if (const auto number = parse_unsigned(first)) return *number;
  return fail(fmt::format("cannot read the definition of {}", field_of(entry, "EventName")),
              fmt::format("its {} is '{}', which is not a number", key, text));
}

std::string pmu_of(const JsonEntry& entry) {
  std::string unit = lower_case(field_of(entry, "Unit"));
  for (const auto& [name, pmu] : unit_pmus) {
    if (unit == name) return std::string(pmu);
  }
  return unit;
}

// "64Bytes" is a scale and a unit.
void read_scale_unit(const JsonEntry& entry, double& scale, std::string& unit) {
  const std::string text = field_of(entry, "ScaleUnit");
  const char* rest = std::from_chars(text.data(), text.data() + text.size(), scale).ptr;
  unit = trim(rest);
}

Result<std::string> terms_of(const JsonEntry& entry) {
  std::vector<std::string> terms;
  const auto add = [&](std::string_view term, uint64_t value) {
    if (value != 0) terms.push_back(fmt::format("{}={:#x}", term, value));
  };
  uint64_t code = SONDE_TRY(number_of(entry, "EventCode")) | SONDE_TRY(number_of(entry, "ExtSel")) << 8;
  uint64_t mask = SONDE_TRY(number_of(entry, "UMask")) | SONDE_TRY(number_of(entry, "UMaskExt")) << 8;
  const bool is_fixed = lower_case(field_of(entry, "Counter")).starts_with("fixed");
  for (const auto& [name, config] : fixed_counter_configs) {
    if (!is_fixed || !equals_ignoring_case(name, field_of(entry, "EventName"))) continue;
    code = config & 0xff;
    mask = config >> 8;
  }
  if (!entry.contains("ConfigCode")) terms.push_back(fmt::format("event={:#x}", code));
  add("umask", mask);
  for (const auto& [key, term] : json_terms) add(term, SONDE_TRY(number_of(entry, key)));
  const uint64_t extra_register = SONDE_TRY(number_of(entry, "MSRIndex"));
  for (const auto& [index, term] : extra_register_terms) {
    if (index == extra_register) add(term, SONDE_TRY(number_of(entry, "MSRValue")));
  }
  if (const std::string filter = field_of(entry, "Filter"); filter.find('=') != std::string::npos) {
    terms.push_back(filter);
  }
  return fmt::format("{}", fmt::join(terms, ","));
}

Result<VendorEvent> event_of(const JsonEntry& entry, std::string topic) {
  std::ranges::replace(topic, '-', ' ');
  VendorEvent event{pmu_of(entry),
                    {.name = lower_case(field_of(entry, "EventName")),
                     .terms = SONDE_TRY(terms_of(entry)),
                     .per_package = field_of(entry, "PerPkg") == "1",
                     .description = field_of(entry, "BriefDescription"),
                     .topic = std::move(topic)}};
  event.retirement_latency = parse_real(field_of(entry, "RetirementLatencyMean"));
  read_scale_unit(entry, event.alias.scale, event.alias.unit);
  return event;
}

Metric metric_of(const JsonEntry& entry) {
  Metric metric{.name = field_of(entry, "MetricName"),
                .formula = field_of(entry, "MetricExpr"),
                .description = field_of(entry, "BriefDescription"),
                .pmu = pmu_of(entry)};
  const std::string groups = field_of(entry, "MetricGroup");
  for (const std::string_view group : split_list(groups, ';')) metric.groups.emplace_back(group);
  read_scale_unit(entry, metric.scale, metric.unit);
  for (const auto& [name, ungrouped] : metric_constraints) {
    if (name == field_of(entry, "MetricConstraint")) metric.ungrouped = ungrouped;
  }
  return metric;
}

Result<std::vector<JsonEntry>> read_entries(const std::string& path) {
  nlohmann::json document;
  try {
    document = nlohmann::json::parse(SONDE_TRY(read_file(path)));
  } catch (const nlohmann::json::exception& error) {
    std::string_view why = error.what();
    take_until(why, ' ');  // The library's own number for the error.
    return fail(fmt::format("cannot read {}", path), std::string(why));
  }
  // Intel's own files wrap the list. Other objects, such as descriptions of groups, define nothing.
  const nlohmann::json& list = document.contains("Events") ? document["Events"] : document;
  std::vector<JsonEntry> entries;
  for (const nlohmann::json& object : list) {
    if (!object.is_object()) continue;
    JsonEntry& entry = entries.emplace_back();
    for (const auto& [key, value] : object.items()) {
      if (value.is_string()) entry[key] = trim(value.get_ref<const std::string&>());
      if (value.is_number()) entry[key] = value.dump();
    }
  }
  return entries;
}

Result<std::vector<std::filesystem::path>> json_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (equals_ignoring_case(at->path().extension().native(), ".json")) files.push_back(at->path());
  }
  if (error) return fail_errno(fmt::format("cannot read the event definitions in {}", folder.native()), error.value());
  std::ranges::sort(files);
  return files;
}

// Arm's models name events and metrics that the architecture defines in a folder further up.
class StandardEntries {
 public:
  explicit StandardEntries(std::filesystem::path model_folder) : folder_(std::move(model_folder)) {}

  Result<> complete(JsonEntry& entry) {
    const std::string name = field_of(entry, "ArchStdEvent");
    if (name.empty()) return {};
    while (!entries_.contains(lower_case(name)) && levels_left_-- > 0) SONDE_TRY(read_next_level());
    const auto found = entries_.find(lower_case(name));
    if (found == entries_.end()) {
      return fail(fmt::format("cannot read the definition of {}", name), "no directory above the model's defines it",
                  "copy the whole directory of the architecture, with its common files");
    }
    entry.insert(found->second.begin(), found->second.end());
    return {};
  }

 private:
  Result<> read_next_level() {
    folder_ /= "..";
    for (const std::filesystem::path& file : SONDE_TRY(json_files_in(folder_))) {
      for (JsonEntry& entry : SONDE_TRY(read_entries(file))) {
        const std::string name = lower_case(field_of(entry, "EventName") + field_of(entry, "MetricName"));
        entries_.emplace(name, std::move(entry));
      }
    }
    return {};
  }

  std::filesystem::path folder_;
  int levels_left_ = 2;
  std::map<std::string, JsonEntry> entries_;
};

std::string cpu_identifier(kernel::Kernel& kernel) {
  if (auto midr = kernel::read_line(kernel, "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1")) return *midr;
  JsonEntry first_cpu;
  const std::string text = kernel.read_file("/proc/cpuinfo").value_or("");
  for (LineReader lines(text); auto line = lines.next();) {
    const std::string_view key = trim(take_until(*line, ':'));
    if (!first_cpu.emplace(key, trim(*line)).second) break;
  }
  const auto number = [&](std::string_view key) { return number_of(first_cpu, key).value_or(0); };
  return fmt::format("{}-{}-{:X}-{:X}", field_of(first_cpu, "vendor_id"), number("cpu family"), number("model"),
                     number("stepping"));
}

bool identifier_matches(std::string_view pattern, const std::string& identifier) {
  if (const auto wanted = parse_hex(pattern), ours = parse_hex(identifier); wanted && ours) {
    constexpr uint64_t variant_and_revision = 0xf0000f;
    return (*wanted & ~variant_and_revision) == (*ours & ~variant_and_revision) &&
           (*wanted & variant_and_revision) <= (*ours & variant_and_revision);
  }
  const auto any_stepping = Regex::compile(fmt::format("^({})(-[0-9A-F]+)?$", pattern));
  return any_stepping && any_stepping->is_found_in(identifier);
}

Result<std::filesystem::path> find_model_folder(kernel::Kernel& kernel, const std::filesystem::path& folder) {
  const auto map = read_file(folder / "mapfile.csv");
  if (!map) return folder;
  const std::string identifier = cpu_identifier(kernel);
  for (LineReader lines(*map); const auto line = lines.next();) {
    const std::vector<std::string_view> columns = split_list(*line);
    if (columns.size() >= 3 && !line->starts_with('#') && identifier_matches(columns[0], identifier)) {
      return folder / columns[2];
    }
  }
  return fail(fmt::format("{} has no events for this CPU", folder.native()),
              fmt::format("no line of its mapfile.csv matches '{}'", identifier),
              "name a model's own directory instead");
}

}  // namespace

Result<VendorDefinitions> find_vendor_definitions(kernel::Kernel& kernel) {
  constexpr std::string_view in_source = "tools/perf/pmu-events/arch";
  const char *data = std::getenv("XDG_DATA_HOME"), *home = std::getenv("HOME");
  const std::string own = data && *data ? data + std::string("/sonde/events")
                          : home        ? home + std::string("/.local/share/sonde/events")
                                        : "/usr/local/share/sonde/events";
  const std::string places[] = {own,
                                "/usr/local/share/sonde/events",
                                "/usr/share/sonde/events",
                                fmt::format("/lib/modules/{}/source/{}", kernel.release(), in_source),
                                fmt::format("/lib/modules/{}/build/{}", kernel.release(), in_source),
                                fmt::format("/usr/src/linux/{}", in_source)};
  Error missing{
      "this CPU's own events and metrics are unknown", "its tables are not installed",
      fmt::format("get them from Linux's source: mkdir -p {0} && curl -L {1} | tar -xJ -C {0} --strip-components=5 "
                  "--wildcards '*/{2}/*'",
                  own, "https://cdn.kernel.org/pub/linux/kernel/v6.x/linux-6.18.tar.xz", in_source)};
  for (const std::string& place : places) {
    const std::string folder = place + (kernel.architecture() == "aarch64" ? "/arm64" : "/x86");
    if (std::error_code ignored; !std::filesystem::exists(folder + "/mapfile.csv", ignored)) continue;
    Result<VendorDefinitions> found = load_vendor_definitions(kernel, folder);
    if (found) return found;
    missing.why = found.error().summary();
    if (place == own) missing.remedy = "replace them with those of a newer Linux, from " + std::string(in_source);
  }
  return Failure(missing);
}

bool is_cpu_model(kernel::Kernel& kernel, std::string_view pattern) {
  return identifier_matches(pattern, cpu_identifier(kernel));
}

Result<VendorDefinitions> load_vendor_definitions(kernel::Kernel& kernel, const std::string& folder) {
  const std::filesystem::path model_folder = SONDE_TRY(find_model_folder(kernel, folder));
  StandardEntries standard(model_folder);
  VendorDefinitions definitions;
  for (const std::filesystem::path& file : SONDE_TRY(json_files_in(model_folder))) {
    for (JsonEntry& entry : SONDE_TRY(read_entries(file))) {
      SONDE_TRY(standard.complete(entry));
      if (entry.contains("EventName")) definitions.events.push_back(SONDE_TRY(event_of(entry, file.stem())));
      if (entry.contains("MetricName") && entry.contains("MetricExpr")) definitions.metrics.push_back(metric_of(entry));
    }
  }
  if (definitions.events.empty() && definitions.metrics.empty()) {
    return fail(fmt::format("{} defines no events or metrics", model_folder.native()),
                "it has no .json file with an EventName or a MetricExpr",
                "name the directory of one CPU model, or one that holds a mapfile.csv");
  }
  return definitions;
}

}  // namespace sonde::events
