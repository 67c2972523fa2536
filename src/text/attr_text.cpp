#include "text/attr_text.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace sonde::text {
namespace {

// In each list a name's place is its number, or its bit.
constexpr std::string_view attr_type_names = "HARDWARE SOFTWARE TRACEPOINT HW_CACHE RAW BREAKPOINT";
constexpr std::string_view hardware_config_names =
    "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS BRANCH_MISSES BUS_CYCLES "
    "STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
constexpr std::string_view software_config_names =
    "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN PAGE_FAULTS_MAJ "
    "ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT CGROUP_SWITCHES";
constexpr std::string_view sample_type_names =
    "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER WEIGHT DATA_SRC "
    "IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT";
constexpr std::string_view read_format_names = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
constexpr std::string_view branch_type_names =
    "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK IND_JUMP CALL NO_FLAGS "
    "NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS";

std::string constant_name(std::string_view prefix, std::string_view names, uint64_t number) {
  const std::vector<std::string_view> all = split_list(names, ' ');
  return number < all.size() ? fmt::format("{}{}", prefix, all[number]) : "";
}

std::string set_bit_names(std::string_view names, uint64_t bits) {
  std::vector<std::string_view> set;
  for (const std::string_view name : split_list(names, ' ')) {
    if (bits & 1) set.push_back(name);
    bits >>= 1;
  }
  return fmt::format("{}", fmt::join(set, "|"));
}

// perf names the fields in an order of its own.
std::string sample_type_text(uint64_t bits) {
  namespace field = perfdata::sample_field;
  constexpr uint64_t runs[] = {field::weight - 1, field::identifier,       field::regs_intr,  field::data_src,
                               field::weight,     ~(field::phys_addr - 1), field::transaction};
  std::vector<std::string> parts;
  for (const uint64_t run : runs) {
    if (std::string names = set_bit_names(sample_type_names, bits & run); !names.empty()) parts.push_back(names);
  }
  return fmt::format("{}", fmt::join(parts, "|"));
}

std::string mapped_pmu_name(std::span<const perfdata::PmuMapping> pmus, uint64_t type) {
  const auto found = std::ranges::find(pmus, type, &perfdata::PmuMapping::type);
  return found == pmus.end() ? "" : printable(found->name);
}

std::string attr_type_name(uint32_t type, std::span<const perfdata::PmuMapping> pmus) {
  std::string name = constant_name("PERF_TYPE_", attr_type_names, type);
  if (!name.empty() && type != perfdata::event_type::raw) return name;
  if (std::string pmu = mapped_pmu_name(pmus, type); !pmu.empty()) return pmu;
  return name.empty() ? "" : "cpu";
}

std::string cache_config_name(uint64_t config) {
  const std::string parts[] = {constant_name("PERF_COUNT_HW_CACHE_RESULT_", "ACCESS MISS", config >> 16 & 0xff),
                               constant_name("PERF_COUNT_HW_CACHE_OP_", "READ WRITE PREFETCH", config >> 8 & 0xff),
                               constant_name("PERF_COUNT_HW_CACHE_", "L1D L1I LL DTLB ITLB BPU NODE", config & 0xff)};
  return std::ranges::count(parts, "") ? "" : fmt::format("{}", fmt::join(parts, " | "));
}

std::string attr_config_name(const perfdata::Event& event, std::span<const perfdata::PmuMapping> pmus) {
  namespace type = perfdata::event_type;
  const perfdata::Attr& attr = event.attr;
  if (attr.type == type::software) return constant_name("PERF_COUNT_SW_", software_config_names, attr.config);
  if (attr.type == type::tracepoint) return event.name.find(':') == std::string::npos ? "" : printable(event.name);
  if (attr.type != type::hardware && attr.type != type::hw_cache) return {};
  const uint64_t config = attr.config & UINT32_MAX;
  const std::string name = attr.type == type::hardware ? constant_name("PERF_COUNT_HW_", hardware_config_names, config)
                                                       : cache_config_name(config);
  const std::string pmu = attr.config >> 32 ? mapped_pmu_name(pmus, attr.config >> 32) : "";
  return pmu.empty() || name.empty() ? name : fmt::format("{}/{}/", pmu, name);
}

class AttrFieldList {
 public:
  explicit AttrFieldList(std::string_view between) : between_(between) {}

  void text(std::string_view name, std::string_view value) {
    if (!value.empty()) text_ += fmt::format("{}{}{}{}", text_.empty() ? "" : ", ", name, between_, value);
  }
  void named(std::string_view name, std::string_view value, std::string_view meaning) {
    text(name, meaning.empty() ? std::string(value) : fmt::format("{} ({})", value, meaning));
  }
  void number(std::string_view name, uint64_t value) {
    if (value != 0) text(name, std::to_string(value));
  }
  void hex(std::string_view name, uint64_t value) {
    if (value != 0) text(name, fmt::format("{:#x}", value));
  }
  std::string take() { return std::move(text_); }

 private:
  std::string_view between_;
  std::string text_;
};

void add_attr_flags(AttrFieldList& list, const perfdata::Attr& attr) {
  constexpr std::string_view flag_names =
      "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq "
      "inherit_stat enable_on_exec task watermark precise_ip mmap_data sample_id_all exclude_host exclude_guest "
      "exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward "
      "namespaces ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap "
      "defer_callchain defer_output";
  constexpr size_t flags_offset = offsetof(perfdata::Attr, read_format) + sizeof attr.read_format;
  auto flags = load<uint64_t>(reinterpret_cast<const std::byte*>(&attr) + flags_offset);
  for (const std::string_view name : split_list(flag_names, ' ')) {
    const int width = name == "precise_ip" ? 2 : 1;
    list.number(name, flags & ((1 << width) - 1));
    flags >>= width;
  }
}

}  // namespace

std::string describe_attr(const perfdata::Event& event, std::span<const perfdata::PmuMapping> pmus,
                          std::string_view between) {
  const perfdata::Attr& attr = event.attr;
  AttrFieldList list(between);
  list.named("type", std::to_string(attr.type), attr_type_name(attr.type, pmus));
  list.number("size", attr.size);
  list.named("config", attr.config ? fmt::format("{:#x}", attr.config) : "0", attr_config_name(event, pmus));
  list.number("{ sample_period, sample_freq }", attr.sample_period);
  list.text("sample_type", sample_type_text(attr.sample_type));
  list.text("read_format", set_bit_names(read_format_names, attr.read_format));
  add_attr_flags(list, attr);
  list.number("{ wakeup_events, wakeup_watermark }", attr.wakeup_events);
  list.number("bp_type", attr.bp_type);
  list.hex("{ bp_addr, config1 }", attr.config1);
  list.hex("{ bp_len, config2 }", attr.config2);
  list.text("branch_sample_type", set_bit_names(branch_type_names, attr.branch_sample_type));
  list.hex("sample_regs_user", attr.sample_regs_user);
  list.number("sample_stack_user", attr.sample_stack_user);
  if (attr.clockid != 0) list.text("clockid", std::to_string(attr.clockid));
  list.hex("sample_regs_intr", attr.sample_regs_intr);
  list.number("aux_watermark", attr.aux_watermark);
  list.number("sample_max_stack", attr.sample_max_stack);
  list.number("aux_sample_size", attr.aux_sample_size);
  list.number("sig_data", attr.sig_data);
  list.number("aux_start_paused", attr.aux_action & 1);
  list.number("aux_pause", attr.aux_action >> 1 & 1);
  list.number("aux_resume", attr.aux_action >> 2 & 1);
  list.hex("config3", attr.config3);
  list.hex("config4", attr.config4);
  return list.take();
}

}  // namespace sonde::text
