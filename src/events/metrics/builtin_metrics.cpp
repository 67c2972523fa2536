#include "events/metrics/builtin_metrics.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/text.h"

namespace sonde::events {
namespace {

struct CommonMetric {
  std::string_view name, formula, unit;
  double scale;
  std::string_view description;
};

// The names and units are perf's. A clock counts nanoseconds here, and duration_time seconds.
constexpr CommonMetric common_metric_table[] = {
    {"CPUs_utilized", R"(task\-clock / duration_time / 1e9)", "CPUs", 1, "CPUs kept busy, on average"},
    {"cs_per_second", R"(context\-switches * 1e9 / task\-clock)", "cs/sec", 1, "Context switches per CPU second"},
    {"migrations_per_second", R"(cpu\-migrations * 1e9 / task\-clock)", "migrations/sec", 1,
     "Migrations per CPU second"},
    {"page_faults_per_second", R"(page\-faults * 1e9 / task\-clock)", "faults/sec", 1, "Page faults per CPU second"},
    {"cycles_frequency", R"(cpu\-cycles / task\-clock)", "GHz", 1, "Clock rate while running"},
    {"insn_per_cycle", R"(instructions / cpu\-cycles)", "instructions", 1, "Instructions per cycle"},
    {"frontend_cycles_idle", R"(stalled\-cycles\-frontend / cpu\-cycles)", "%", 100, "Cycles stalled in the front end"},
    {"backend_cycles_idle", R"(stalled\-cycles\-backend / cpu\-cycles)", "%", 100, "Cycles stalled in the back end"},
    {"branch_frequency", R"(branches / task\-clock)", "M/sec", 1000, "Branches per CPU second"},
    {"branch_miss_rate", R"(branch\-misses / branches)", "%", 100, "Branches that were mispredicted"},
    {"cache_miss_rate", R"(cache\-misses / cache\-references)", "%", 100, "Cache references that missed"},
    {"l1d_miss_rate", R"(L1\-dcache\-load\-misses / L1\-dcache\-loads)", "%", 100, "Loads that missed the L1 cache"},
    {"llc_miss_rate", R"(LLC\-load\-misses / LLC\-loads)", "%", 100, "Loads from the last-level cache that missed"},
    {"l1i_miss_rate", R"(L1\-icache\-load\-misses / L1\-icache\-loads)", "%", 100, "Fetches that missed the L1 cache"},
    {"dtlb_miss_rate", R"(dTLB\-load\-misses / dTLB\-loads)", "%", 100, "Loads that missed the TLB"},
    {"itlb_miss_rate", R"(iTLB\-load\-misses / iTLB\-loads)", "%", 100, "Fetches that missed the TLB"},
    {"l1_prefetch_miss_rate", R"(L1\-dcache\-prefetch\-misses / L1\-dcache\-prefetches)", "%", 100,
     "Prefetches that missed the L1 cache"},
};

class TopdownBuilder {
 public:
  TopdownBuilder(const Pmu& pmu, std::vector<Metric>& metrics) : pmu_(pmu), metrics_(metrics) {}

  void build() {
    if (pmu_.alias("topdown-retiring")) return from_shares();
    if (pmu_.alias("topdown-total-slots")) return from_slot_counts();
    const uint64_t width = parse_unsigned(pmu_.capability("slots").value_or("")).value_or(0);
    if (width > 0 && pmu_.alias("stall_slot") && pmu_.alias("op_spec")) from_arm_stalls(width);
  }

 private:
  // Intel from Ice Lake on, and its small cores: the four events add up to all slots.
  void from_shares() {
    const auto share = [](std::string_view slots) {
      return fmt::format(R"(({}) / (topdown\-retiring + topdown\-bad\-spec + topdown\-fe\-bound + topdown\-be\-bound))",
                         slots);
    };
    first_level(share(R"(topdown\-retiring)"), share(R"(topdown\-bad\-spec)"), share(R"(topdown\-fe\-bound)"),
                share(R"(topdown\-be\-bound)"));
    if (!pmu_.alias("topdown-heavy-ops")) return;
    const auto split = [&](std::string_view whole, std::string_view part, std::string_view part_name,
                           std::string_view rest_name, std::string_view description) {
      add(2, part_name, share(fmt::format(R"(topdown\-{})", part)), description);
      add(2, rest_name, share(fmt::format(R"(max(topdown\-{} - topdown\-{}, 0))", whole, part)),
          fmt::format("The rest, beside tma_{}", part_name));
    };
    split("retiring", R"(heavy\-ops)", "heavy_operations", "light_operations", "Slots of long instructions");
    split(R"(bad\-spec)", R"(br\-mispredict)", "branch_mispredicts", "machine_clears", "Slots lost to wrong branches");
    split(R"(fe\-bound)", R"(fetch\-lat)", "fetch_latency", "fetch_bandwidth", "Slots in which nothing was fetched");
    split(R"(be\-bound)", R"(mem\-bound)", "memory_bound", "core_bound", "Slots spent waiting for memory");
  }

  // Intel from Sandy Bridge to Cascade Lake.
  void from_slot_counts() {
    const std::string total = own_slots("topdown-total-slots"), recovery = own_slots("topdown-recovery-bubbles");
    const auto share = [&](std::string_view slots) { return fmt::format("({}) / {}", slots, total); };
    first_level(share(R"(topdown\-slots\-retired)"),
                share(fmt::format(R"(topdown\-slots\-issued - topdown\-slots\-retired + {})", recovery)),
                share(R"(topdown\-fetch\-bubbles)"),
                share(fmt::format(R"({} - topdown\-slots\-issued - {} - topdown\-fetch\-bubbles)", total, recovery)));
  }

  // With SMT the kernel's event counts the cycles of the whole core and gives each thread half of their slots, which is
  // true only in a sum over both. A thread by itself has half while its sibling runs, and all for the rest of the time.
  // That rest is the ratio of ONE_THREAD_ACTIVE to REF_XCLK.
  std::string own_slots(std::string_view event) const {
    std::string escaped = absl::StrReplaceAll(std::string(event), {{"-", R"(\-)"}});
    if (pmu_.alias(event).value_or(Alias{}).terms.find("any=1") == std::string::npos) return escaped;
    return fmt::format(R"(({0} if #core_wide else cpu@{0}\,any\=0@ * (1 + cpu@r23c@ / cpu@r13c@)))", escaped);
  }

  void from_arm_stalls(uint64_t width) {
    const auto share = [width](std::string_view slots) { return fmt::format("{} / (cpu_cycles * {})", slots, width); };
    // Before r0p3, Neoverse N2 counts one stalled slot too many in each cycle.
    const auto mended = [](std::string_view stalls) {
      return fmt::format("({0} - cpu_cycles if strcmp_cpuid_str(0x410fd490) > strcmp_cpuid_str(0x410fd493) else {0})",
                         stalls);
    };
    first_level(fmt::format("op_retired / op_spec * (1 - {})", share(mended("stall_slot"))),
                fmt::format("(op_spec - op_retired) / op_spec * (1 - {})", share(mended("stall_slot"))),
                share(mended("stall_slot_frontend")), share("stall_slot_backend"));
  }

  void first_level(std::string retiring, std::string bad_speculation, std::string frontend, std::string backend) {
    add(1, "retiring", std::move(retiring), "Slots that did useful work");
    add(1, "bad_speculation", std::move(bad_speculation), "Slots whose work was thrown away");
    add(1, "frontend_bound", std::move(frontend), "Slots that had no instruction to run");
    add(1, "backend_bound", std::move(backend), "Slots that waited for data or for execution units");
  }

  void add(int level, std::string_view name, std::string formula, std::string_view description) {
    metrics_.push_back({.name = fmt::format("tma_{}", name),
                        .formula = std::move(formula),
                        .description = std::string(description),
                        .groups = {fmt::format("TopdownL{}", level)},
                        .pmu = pmu_.name(),
                        .unit = "%",
                        .scale = 100});
  }

  const Pmu& pmu_;
  std::vector<Metric>& metrics_;
};

}  // namespace

std::vector<Metric> common_metrics() {
  std::vector<Metric> metrics;
  for (const CommonMetric& common : common_metric_table) {
    metrics.push_back({.name = std::string(common.name),
                       .formula = std::string(common.formula),
                       .description = std::string(common.description),
                       .unit = std::string(common.unit),
                       .scale = common.scale});
  }
  return metrics;
}

Formula common_formula(const Metric& common) {
  return Formula::compile(common.formula, {.formula_of_metric = [](const std::string&) { return std::nullopt; }})
      .value();
}

// With freeze_on_smi, cycles stand still in the firmware, and APERF goes on.
std::vector<Metric> smi_metrics(Catalog& catalog) {
  const Pmu* msr = catalog.pmus().find("msr");
  if (!msr || !msr->alias("smi") || !msr->alias("aperf")) return {};
  return {{.name = "smi_cycles",
           .formula = R"(((msr@aperf@ - cpu\-cycles) / msr@aperf@ if msr@smi@ > 0 else 0))",
           .description = "Cycles spent in system management interrupts",
           .groups = {"smi"},
           .unit = "%",
           .scale = 100},
          {.name = "smi_num",
           .formula = "msr@smi@",
           .description = "System management interrupts",
           .groups = {"smi"},
           .unit = "SMI#"}};
}

std::vector<Metric> topdown_metrics(Catalog& catalog) {
  std::vector<Metric> metrics;
  for (const Pmu* pmu : catalog.chosen_cores()) TopdownBuilder(*pmu, metrics).build();
  return metrics;
}

}  // namespace sonde::events
