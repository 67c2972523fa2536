#include "support/machines.h"

#include <algorithm>
#include <bit>
#include <cerrno>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::testing::machines {
namespace {

using Group = std::vector<const FakeEvent*>;
namespace field = perfdata::sample_field;

// `files` are words of the form NAME=CONTENT.
void add_files(FakeMachine& machine, const std::string& folder, std::string_view files) {
  for (std::string_view file : split_list(files, ' ')) {
    const std::string_view name = take_until(file, '=');
    machine.files[fmt::format("{}/{}", folder, name)] = fmt::format("{}\n", file);
  }
}

void add_pmu_files(FakeMachine& machine, std::string_view pmu, std::string_view folder, std::string_view files) {
  add_files(machine, fmt::format("/sys/bus/event_source/devices/{}{}{}", pmu, folder.empty() ? "" : "/", folder),
            files);
}

void add_pmu(FakeMachine& machine, FakePmu pmu) {
  add_pmu_files(machine, pmu.name, "", fmt::format("type={}", pmu.type));
  if (!pmu.cpus.empty()) {
    add_pmu_files(machine, pmu.name, "",
                  fmt::format("{}={}", pmu.is_core ? "cpus" : "cpumask", format_cpu_list(pmu.cpus)));
  }
  pmu.is_hardware |= pmu.is_core || pmu.is_uncore;
  machine.pmus.push_back(std::move(pmu));
}

void add_topology(FakeMachine& machine, int sockets, int threads_per_core) {
  const int per_socket = machine.cpu_count / sockets;
  add_files(machine, "/sys/devices/system/cpu",
            fmt::format("online=0-{0} present=0-{0} possible=0-{0}", machine.cpu_count - 1));
  for (int cpu = 0; cpu < machine.cpu_count; ++cpu) {
    const int first_thread = cpu - cpu % threads_per_core;
    add_files(machine, fmt::format("/sys/devices/system/cpu/cpu{}/topology", cpu),
              fmt::format("physical_package_id={} die_id=0 core_id={} thread_siblings_list={}-{}", cpu / per_socket,
                          cpu % per_socket / threads_per_core, first_thread, first_thread + threads_per_core - 1));
  }
  for (int node = 0; node < sockets; ++node) {
    add_files(machine, fmt::format("/sys/devices/system/node/node{}", node),
              fmt::format("cpulist={}-{}", node * per_socket, (node + 1) * per_socket - 1));
  }
  add_files(machine, "/sys/devices/system/node", fmt::format("online=0-{}", sockets - 1));
  add_files(machine, "/sys/devices/system/cpu/smt", fmt::format("active={}", threads_per_core > 1 ? 1 : 0));
}

void add_tracepoint(FakeMachine& machine, std::string_view system, std::string_view name, int id) {
  const std::string folder = fmt::format("/sys/kernel/tracing/events/{}/{}", system, name);
  add_files(machine, folder, fmt::format("id={} enable=0", id));
  add_files(machine, fmt::format("/sys/kernel/tracing/events/{}", system), "enable=0 filter=none");
  machine.files[folder + "/format"] = fmt::format(
      "name: {}\nID: {}\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
      "\tfield:pid_t pid;\toffset:8;\tsize:4;\tsigned:1;\n\nprint fmt: \"pid=%d\", REC->pid\n",
      name, id);
}

int refuse_branches(const FakeEvent& event, const Group&) {
  return event.attr.samples(field::branch_stack) ? EOPNOTSUPP : 0;
}

FakeMachine plain_machine(std::string name, int cpu_count, int sockets = 1, int threads_per_core = 1) {
  FakeMachine machine{.name = std::move(name), .cpu_count = cpu_count};
  add_topology(machine, sockets, threads_per_core);
  add_pmu(machine, {.name = "software", .type = 1, .check = refuse_branches});
  add_pmu(machine, {.name = "tracepoint", .type = 2, .check = refuse_branches});
  add_pmu(machine, {.name = "breakpoint", .type = 5, .check = refuse_branches});
  add_tracepoint(machine, "sched", "sched_switch", 300);
  add_tracepoint(machine, "sched", "sched_waking", 301);
  add_tracepoint(machine, "probe", "up", 302);
  add_files(machine, "/sys/kernel/tracing", "events/enable=0 events/header_page= events/header_event= printk_formats=");
  add_files(machine, "/sys/fs/cgroup", "cgroup.procs= web/cgroup.procs= web/api/cgroup.procs= db/cgroup.procs=");
  machine.files["/proc/mounts"] = "none /sys/fs/cgroup cgroup2 rw 0 0\nnone /sys/kernel/tracing tracefs rw 0 0\n";
  return machine;
}

// Whether each event can have a counter of its own, given the masks of those that each may use.
bool can_place(std::span<const uint64_t> masks, uint64_t taken = 0) {
  if (masks.empty()) return true;
  for (uint64_t free = masks.front() & ~taken; free != 0; free &= free - 1) {
    if (can_place(masks.subspan(1), taken | (free & -free))) return true;
  }
  return false;
}

int check_counters(const FakeEvent& event, Group group,
                   const std::function<std::optional<uint64_t>(const FakeEvent&)>& mask_of) {
  group.push_back(&event);
  std::vector<uint64_t> masks;
  for (const FakeEvent* each : group) {
    if (const auto mask = each->pmu == event.pmu ? mask_of(*each) : std::nullopt) masks.push_back(*mask);
  }
  return can_place(masks) ? 0 : EINVAL;
}

enum class IntelCore { skylake, golden_cove, gracemont };

constexpr uint64_t intel_slots = 0x400, intel_loads = 0x1cd, intel_loads_aux = 0x8203;

bool is_topdown_share(IntelCore core, uint64_t config) {
  return core == IntelCore::golden_cove && (config & 0xf8ff) == 0x8000;
}

// General counters are the low bits, and fixed ones start at bit 32.
std::optional<uint64_t> intel_counters(IntelCore core, const FakeEvent& event) {
  const uint64_t config = event.config & 0xffff;
  const auto fixed = [](int number) { return uint64_t{1} << (32 + number); };
  if (is_topdown_share(core, config)) return std::nullopt;
  if (config == intel_slots) return core == IntelCore::golden_cove ? fixed(3) : 0;
  if (config == 0x300) return fixed(2);
  uint64_t mask = core == IntelCore::skylake ? 0xf : (core == IntelCore::golden_cove ? 0xff : 0x3f);
  if (core == IntelCore::gracemont && config == 0x5d0) mask = 0x3;
  if (core == IntelCore::golden_cove) {
    if (config == intel_loads && event.attr.precise_ip) mask = 0xfe;
    if (config == 0x2cd && event.attr.precise_ip) mask = 0x1;
    if (config == intel_loads_aux) mask = 0xf;
    if (event.attr.precise_ip == 3 && config != 0xc0) return mask & 1;
  }
  return mask | (config == 0xc0 ? fixed(0) : 0) | (config == 0x3c ? fixed(1) : 0);
}

int check_intel(IntelCore core, const FakeEvent& event, const Group& group) {
  const perfdata::Attr& attr = event.attr;
  if (attr.precise_ip && attr.sample_period == 0) return EINVAL;
  if (core != IntelCore::skylake && attr.precise_ip == 3 && !attr.freq && attr.sample_period < 128) return EINVAL;
  if (event.config == intel_loads && attr.config1 > 0xffff) return EINVAL;
  if (is_topdown_share(core, event.config) && (group.empty() || group.front()->config != intel_slots ||
                                               attr.sample_period || group.front()->attr.sample_period)) {
    return EINVAL;
  }
  if (core == IntelCore::golden_cove && event.config == intel_loads && attr.samples(field::data_src) &&
      !std::ranges::count(group, intel_loads_aux, &FakeEvent::config)) {
    return ENODATA;
  }
  return check_counters(event, group, [core](const FakeEvent& each) { return intel_counters(core, each); });
}

void add_intel_core(FakeMachine& machine, IntelCore core, const std::string& name, uint32_t type,
                    std::vector<int> cpus = {}) {
  add_pmu(
      machine,
      {.name = name,
       .type = type,
       .cpus = std::move(cpus),
       .is_core = true,
       .whole_core_config = core == IntelCore::skylake ? 1U << 21 : 0,
       .generic_events = {{0, 0x3c}, {1, 0xc0}, {2, 0x4f2e}, {3, 0x412e}, {4, 0xc4}, {5, 0xc5}, {6, 0x13c}, {9, 0x300}},
       .check = [core](const FakeEvent& event, const Group& group) { return check_intel(core, event, group); }});
  const auto files = [&](std::string_view folder, std::string_view text) {
    add_pmu_files(machine, name, folder, text);
  };
  files("caps", "max_precise=3 branches=32");
  files("format",
        "event=config:0-7 umask=config:8-15 edge=config:18 pc=config:19 inv=config:23 cmask=config:24-31 "
        "offcore_rsp=config1:0-63 ldlat=config1:0-15");
  files("events",
        "cpu-cycles=event=0x3c instructions=event=0xc0 branch-instructions=event=0xc4 branch-misses=event=0xc5 "
        "cache-references=event=0x2e,umask=0x4f cache-misses=event=0x2e,umask=0x41 "
        "bus-cycles=event=0x3c,umask=0x01 ref-cycles=event=0x00,umask=0x03");
  if (core == IntelCore::skylake) {
    files("format", "frontend=config1:0-23 any=config:21");
    files("events",
          "mem-loads=event=0xcd,umask=0x1,ldlat=3 mem-stores=event=0xd0,umask=0x82 "
          "topdown-slots-issued=event=0xe,umask=0x1 topdown-slots-retired=event=0xc2,umask=0x2 "
          "topdown-fetch-bubbles=event=0x9c,umask=0x1 topdown-total-slots=event=0x3c,umask=0x0,any=1 "
          "topdown-recovery-bubbles=event=0xd,umask=0x1,cmask=1,any=1 topdown-total-slots.scale=2 "
          "topdown-recovery-bubbles.scale=2");
  } else if (core == IntelCore::golden_cove) {
    files("format", "frontend=config1:0-23");
    files("events",
          "mem-loads=event=0xcd,umask=0x1,ldlat=3 mem-stores=event=0xcd,umask=0x2 "
          "mem-loads-aux=event=0x03,umask=0x82 slots=event=0x00,umask=0x4 "
          "topdown-retiring=event=0x00,umask=0x80 topdown-bad-spec=event=0x00,umask=0x81 "
          "topdown-fe-bound=event=0x00,umask=0x82 topdown-be-bound=event=0x00,umask=0x83 "
          "topdown-heavy-ops=event=0x00,umask=0x84 topdown-br-mispredict=event=0x00,umask=0x85 "
          "topdown-fetch-lat=event=0x00,umask=0x86 topdown-mem-bound=event=0x00,umask=0x87");
  } else {
    files("events",
          "mem-loads=event=0xd0,umask=0x5,ldlat=3 mem-stores=event=0xd0,umask=0x6 "
          "topdown-retiring=event=0xc2,umask=0x0 topdown-bad-spec=event=0x73,umask=0x0 "
          "topdown-fe-bound=event=0x71,umask=0x0 topdown-be-bound=event=0x74,umask=0x0");
  }
}

int check_ibs(bool has_filter, const FakeEvent& event, const Group& group) {
  const perfdata::Attr& attr = event.attr;
  if (attr.samples(field::branch_stack)) return EOPNOTSUPP;
  if (attr.exclude_guest || attr.exclude_host || attr.exclude_idle) return EINVAL;
  const bool filters = has_filter && (attr.config2 & 1);
  if ((attr.exclude_user || attr.exclude_kernel || attr.exclude_hv) && !filters) return EINVAL;
  if (has_filter && attr.config1 != 0 && (attr.config1 < 128 || attr.config1 > 2048)) return EINVAL;
  return attr.sample_period == 0 || std::ranges::count(group, event.pmu, &FakeEvent::pmu) ? EINVAL : 0;
}

FakeMachine amd_machine(std::string name, bool has_filter) {
  FakeMachine machine = plain_machine(std::move(name), 4, 1, 2);
  const auto ibs = [has_filter](const FakeEvent& event, const Group& group) {
    return check_ibs(has_filter, event, group);
  };
  const auto core = [ibs](const FakeEvent& event, const Group& group) {
    if (event.attr.precise_ip == 3) return EOPNOTSUPP;
    if (event.attr.precise_ip) return event.config == 0x76 || event.config == 0xc1 ? ibs(event, group) : ENOENT;
    if (event.attr.samples(field::branch_stack)) return EOPNOTSUPP;
    return check_counters(event, group, [](const FakeEvent&) { return 0x3f; });
  };
  add_pmu(machine, {.name = "cpu",
                    .type = 4,
                    .is_core = true,
                    .generic_events = {{0, 0x76}, {1, 0xc0}, {2, 0xff60}, {3, 0x964}, {4, 0xc2}, {5, 0xc3}, {7, 0xa9}},
                    .check = core});
  add_pmu(machine, {.name = "ibs_fetch", .type = 10, .is_hardware = true, .check = ibs});
  add_pmu(machine, {.name = "ibs_op", .type = 11, .is_hardware = true, .check = ibs});
  add_pmu_files(machine, "cpu", "caps", "max_precise=0");
  add_pmu_files(machine, "cpu", "format",
                "event=config:0-7,32-35 umask=config:8-15 edge=config:18 inv=config:23 cmask=config:24-31");
  add_pmu_files(machine, "cpu", "events",
                "cpu-cycles=event=0x76 instructions=event=0xc0 branch-instructions=event=0xc2 "
                "branch-misses=event=0xc3 cache-references=event=0x60,umask=0xff cache-misses=event=0x64,umask=0x09 "
                "stalled-cycles-frontend=event=0xa9");
  add_pmu_files(machine, "ibs_fetch", "format", "rand_en=config:57 l3missonly=config:59");
  add_pmu_files(machine, "ibs_op", "",
                "format/cnt_ctl=config:19 format/l3missonly=config:16 caps/zen4_ibs_extensions=1");
  if (has_filter)
    add_pmu_files(machine, "ibs_op", "", "format/swfilt=config2:0 format/ldlat=config1:0-11 caps/ldlat=1");
  return machine;
}

void add_arm_core(FakeMachine& machine, const std::string& name, uint32_t type, std::vector<int> cpus) {
  const auto core = [](const FakeEvent& event, const Group& group) {
    if (event.attr.samples(field::branch_stack) || event.attr.exclude_idle) return EOPNOTSUPP;
    return check_counters(event, group, [](const FakeEvent& each) { return each.config == 0x11 ? 0x7f : 0x3f; });
  };
  add_pmu(machine,
          {.name = name,
           .type = type,
           .cpus = std::move(cpus),
           .is_core = true,
           .generic_events = {{0, 0x11}, {1, 0x8}, {2, 0x4}, {3, 0x3}, {4, 0x21}, {5, 0x10}, {7, 0x23}, {8, 0x24}},
           .check = core});
  add_pmu_files(machine, name, "",
                "format/event=config:0-15 format/long=config1:0 format/rdpmc=config1:1 "
                "format/threshold=config1:5-16 caps/slots=0x00000000");
  add_pmu_files(machine, name, "events",
                "cpu_cycles=event=0x0011 inst_retired=event=0x0008 l1d_cache=event=0x0004 "
                "l1d_cache_refill=event=0x0003 br_mis_pred=event=0x0010 br_retired=event=0x0021 "
                "stall_frontend=event=0x0023 stall_backend=event=0x0024");
}

void add_uncore(FakeMachine& machine, const std::string& name, uint32_t type, std::string_view files) {
  add_pmu(machine,
          {.name = name, .type = type, .cpus = {0, 4}, .is_uncore = true, .can_exclude = false, .can_sample = false});
  add_pmu_files(machine, name, "", files);
}

}  // namespace

FakeMachine skylake() {
  FakeMachine machine = plain_machine("skylake", 4, 1, 2);
  add_intel_core(machine, IntelCore::skylake, "cpu", 4);
  add_pmu_files(machine, "cpu", "caps", "pmu_name=skylake");
  machine.files["/proc/cpuinfo"] =
      "processor : 0\nvendor_id : GenuineIntel\ncpu family : 6\nmodel : 94\nstepping : 3\n";
  return machine;
}

FakeMachine skylake_with_trace() {
  FakeMachine machine = skylake();
  add_pmu(machine, {.name = "intel_pt", .type = 8, .is_hardware = true});
  add_pmu_files(machine, "intel_pt", "", "tsc_art_ratio=100:2 max_nonturbo_ratio=12");
  add_pmu_files(machine, "intel_pt", "caps", "mtc=1 mtc_periods=249 psb_cyc=1 psb_periods=3f");
  add_pmu_files(machine, "intel_pt", "format",
                "pt=config:0 cyc=config:1 mtc=config:9 tsc=config:10 noretcomp=config:11 branch=config:13 "
                "mtc_period=config:14-17 psb_period=config:24-27");
  return machine;
}

FakeMachine sapphire_rapids() {
  FakeMachine machine = plain_machine("sapphire_rapids", 8, 2, 2);
  add_intel_core(machine, IntelCore::golden_cove, "cpu", 4);
  add_pmu_files(machine, "cpu", "caps", "pmu_name=sapphire_rapids");
  for (const int number : {0, 1}) {
    add_uncore(machine, fmt::format("uncore_imc_{}", number), 20 + number,
               "format/event=config:0-7 format/umask=config:8-15 events/cas_count_read=event=0x05,umask=0xcf "
               "events/cas_count_read.scale=6.103515625e-5 events/cas_count_read.unit=MiB");
  }
  add_uncore(machine, "power", 30,
             "format/event=config:0-7 events/energy-pkg=event=0x02 "
             "events/energy-pkg.scale=2.3283064365386962890625e-10 events/energy-pkg.unit=Joules");
  return machine;
}

FakeMachine sapphire_rapids_with_ports() {
  FakeMachine machine = sapphire_rapids();
  add_uncore(machine, "uncore_iio_0", 40,
             "format/event=config:0-7 format/umask=config:8-15 format/ch_mask=config:36-47 format/fc_mask=config:48-50 "
             "die0=0000:17 die1=0000:85");
  return machine;
}

FakeMachine alder_lake() {
  FakeMachine machine = plain_machine("alder_lake", 16);
  add_intel_core(machine, IntelCore::golden_cove, "cpu_core", 4, *parse_cpu_list("0-7"));
  add_intel_core(machine, IntelCore::gracemont, "cpu_atom", 10, *parse_cpu_list("8-15"));
  for (const char* pmu : {"cpu_core", "cpu_atom"}) add_pmu_files(machine, pmu, "caps", "pmu_name=alderlake_hybrid");
  return machine;
}

FakeMachine zen() { return amd_machine("zen", false); }

FakeMachine zen_with_filter() { return amd_machine("zen_with_filter", true).with_version(7, 2); }

FakeMachine arm64() {
  FakeMachine machine = plain_machine("arm64", 4);
  machine.architecture = "aarch64";
  add_arm_core(machine, "armv8_pmuv3_0", 10, {0, 1, 2, 3});
  add_pmu(machine, {.name = "arm_spe_0",
                    .type = 11,
                    .cpus = {0, 1, 2, 3},
                    .is_hardware = true,
                    .check = [](const FakeEvent& event, const Group&) { return event.attr.freq ? EINVAL : 0; }});
  add_pmu_files(machine, "arm_spe_0", "format",
                "ts_enable=config:0 pa_enable=config:1 load_filter=config:33 "
                "store_filter=config:34 min_latency=config2:0-11 inv_event_filter=config3:0-63");
  return machine;
}

FakeMachine arm64_with_coresight() {
  FakeMachine machine = arm64();
  add_pmu(machine, {.name = "cs_etm", .type = 12, .is_hardware = true});
  add_pmu_files(machine, "cs_etm", "format", "contextid=config:14 timestamp=config:28 sinkid=config2:0-31");
  add_pmu_files(machine, "cs_etm", "sinks", "tmc_etr0=0xa6509eae");
  add_pmu_files(machine, "cs_etm", "cpu0/trcidr", "trcidr0=0x28000ea1 trcidr1=0x4100f403 trcidr2=0x488 trcidr8=0");
  return machine;
}

void add_smi_counters(FakeMachine& machine) {
  add_pmu(machine, {.name = "msr", .type = msr_type});
  add_pmu_files(machine, "msr", "", "format/event=config:0-63 events/aperf=event=0x01 events/smi=event=0x04");
}

FakeMachine big_little() {
  FakeMachine machine = plain_machine("big_little", 4);
  machine.architecture = "aarch64";
  add_arm_core(machine, "armv8_cortex_a55", 10, {0, 1});
  add_arm_core(machine, "armv8_cortex_a76", 11, {2, 3});
  return machine;
}

FakeMachine virtual_machine() {
  FakeMachine machine = plain_machine("virtual_machine", 2);
  add_pmu(machine, {.name = "msr", .type = 9, .can_exclude = false, .can_sample = false});
  add_pmu_files(machine, "msr", "", "format/event=config:0-63 events/tsc=event=0x00");
  add_files(machine, "/sys/devices/system/cpu", "modalias=cpu:type:x86,ven0000fam0006mod008F:feature:,0000,009F,00C0");
  return machine;
}

std::vector<FakeMachine> all() {
  return {skylake(),         sapphire_rapids(), alder_lake(), zen(),
          zen_with_filter(), arm64(),           big_little(), virtual_machine()};
}

}  // namespace sonde::testing::machines
