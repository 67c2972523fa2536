#include <algorithm>

#include <fmt/format.h>

#include "events/draft.h"
#include "events/generic_events.h"
#include "events/sample_settings.h"
#include "events/trace_events.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

namespace field = perfdata::sample_field;
namespace read_field = perfdata::read_field;
using perfdata::Attr;

constexpr uint64_t arm64_link_register = uint64_t{1} << 30;

// A tracepoint or breakpoint is rare and exact, so each hit is a sample.
bool samples_every_hit(const Draft& draft) {
  return draft.attr.type == perfdata::event_type::tracepoint || draft.attr.type == perfdata::event_type::breakpoint ||
         draft.pmu == "kprobe" || draft.pmu == "uprobe" || draft.attr.is_dummy();
}

Result<> check_can_sample(const Draft& draft) {
  const std::string what = fmt::format("cannot sample {}", draft.name);
  const std::string count_it = fmt::format("count it with: sonde stat -e {}", draft.written_name);
  if (draft.tool != Tool::none) return fail_usage(what, "it is only a total", count_it);
  if (draft.is_uncore && !draft.is_member) return fail(what, "its PMU is outside the CPUs, and only counts", count_it);
  if (draft.overrides.overwrite == true) return fail_usage(what, "the term 'overwrite' is not supported");
  return {};
}

class SamplingPlanner {
 public:
  SamplingPlanner(kernel::Kernel& kernel, const Sampling& sampling, const Targets& targets)
      : kernel_(kernel), sampling_(sampling), targets_(targets), architecture_(kernel.architecture()) {}

  Result<Plan> plan(std::vector<Draft> drafts) const {
    for (Draft& draft : drafts) {
      SONDE_TRY(check_can_sample(draft));
      set_common(draft);
      set_rate(draft);
      set_stacks(draft);
      set_precision(draft);
      SONDE_TRY(set_registers(draft.attr));
      if (draft.source && draft.source->writes_trace()) SONDE_TRY(settle_trace_event(draft, sampling_));
    }
    const bool has_trace = std::ranges::any_of(drafts, &Draft::writes_trace);
    for (auto leader = drafts.begin(); leader != drafts.end();) {
      const auto end = std::find_if_not(leader + 1, drafts.end(), std::mem_fn(&Draft::is_member));
      set_group_reading({leader, end});
      leader = end;
    }
    if (has_trace || needs_tracking_event(drafts.front())) drafts.push_back(tracking_event());
    set_tracking(drafts.back().is_tracking ? drafts.back().attr : drafts.front().attr);
    if (has_trace && !targets_.cpus.empty()) {
      // Only the switches tell whose code a CPU's trace is in.
      drafts.back().attr.context_switch = 1;
      drafts.back().attr.sample_type |= field::cpu | field::time;
    }
    for (Draft& draft : drafts) {
      if (drafts.size() > 1) draft.attr.sample_type |= field::identifier;
    }
    return Plan(drafts.begin(), drafts.end());
  }

 private:
  void set_common(Draft& draft) const {
    Attr& attr = draft.attr;
    attr.sample_type = field::ip | field::tid | field::time | sampling_.fields | sampling_.fields_if_allowed;
    draft.demands.physical_addresses = sampling_.fields & field::phys_addr;
    if (targets_.threads.empty()) attr.sample_type |= field::cpu;
    if (attr.type == perfdata::event_type::tracepoint || attr.samples(field::raw)) {
      attr.sample_type |= field::raw | field::cpu | field::period;
    }
    if (attr.samples(field::weight) && architecture_ == "x86_64")
      attr.sample_type ^= field::weight | field::weight_struct;
    if (sampling_.all_cgroups) attr.sample_type |= field::cgroup;
    if (!draft.overrides.time.value_or(!(sampling_.without_fields & field::time))) attr.sample_type &= ~field::time;

    attr.read_format = read_field::id | read_field::lost;
    if (sampling_.thread_counts) attr.read_format |= read_field::time_enabled | read_field::time_running;
    attr.inherit_stat = sampling_.thread_counts;
    attr.sample_id_all = 1;
    // The kernel maps no ring for an inherited event that follows its thread to every CPU.
    attr.inherit =
        draft.overrides.inherit.value_or(targets_.inherit) && !targets_.threads.empty() && !targets_.cpus.empty();
    attr.disabled = !draft.is_member;
    attr.enable_on_exec = attr.disabled && targets_.starts_at_exec && !targets_.threads.empty();
    attr.use_clockid = sampling_.clock_id.has_value();
    attr.clockid = sampling_.clock_id.value_or(0);
  }

  // PEBS and IBS give the address of one moment and the stack of a later one. Where cycles only stand for time, a true
  // stack is worth more than the exact instruction. For other events, and for data addresses, precision is the point.
  static void set_precision(Draft& draft) {
    Attr& attr = draft.attr;
    const bool only_tells_time = attr.type == perfdata::event_type::hardware &&
                                 (attr.config & generic_config_mask) == hardware_event::cycles &&
                                 !attr.samples(field::addr | field::data_src | field::weight | field::weight_struct);
    if (only_tells_time && attr.samples(field::stack_user)) draft.wants_max_precision = false;
    if (draft.wants_max_precision) attr.precise_ip = 3;
  }

  void set_rate(Draft& draft) const {
    const bool has_own_rate = draft.overrides.period || draft.overrides.frequency;
    std::optional<uint64_t> period = has_own_rate ? draft.overrides.period : sampling_.period;
    const std::optional<uint64_t>& frequency = has_own_rate ? draft.overrides.frequency : sampling_.frequency;
    draft.demands.frequency = sampling_.strict_frequency;
    if (!period && !frequency && samples_every_hit(draft)) period = 1;
    uint64_t rate = frequency.value_or(sampling_.default_frequency);
    if (rate == Sampling::highest_frequency) {
      rate = kernel::read_sysctl(kernel_, "perf_event_max_sample_rate").value_or(sampling_.default_frequency);
    }

    Attr& attr = draft.attr;
    attr.freq = !period;
    attr.sample_period = period.value_or(rate);
    if (attr.freq) attr.sample_type |= field::period;
    attr.sample_type &= ~(sampling_.without_fields & field::period);
  }

  void set_stacks(Draft& draft) const {
    namespace kind = perfdata::branch_kind;
    Attr& attr = draft.attr;
    if (attr.is_dummy()) return;
    attr.branch_sample_type = draft.overrides.branch_kinds.value_or(sampling_.branch_kinds);
    const CallGraph::Mode mode = draft.overrides.call_graph.value_or(
        draft.overrides.stack_bytes ? CallGraph::Mode::dwarf : sampling_.call_graph.mode);
    if (mode != CallGraph::Mode::none || draft.overrides.max_frames) {
      attr.sample_type |= field::callchain;
      attr.sample_max_stack = draft.overrides.max_frames.value_or(sampling_.call_graph.max_frames);
    }
    if (mode == CallGraph::Mode::dwarf) {
      attr.sample_type |= field::stack_user;
      attr.sample_regs_user = parse_registers(architecture_, "").value_or(0);
      attr.sample_stack_user = draft.overrides.stack_bytes.value_or(sampling_.call_graph.stack_bytes);
      attr.exclude_callchain_user = 1;
    } else if (mode == CallGraph::Mode::lbr && attr.branch_sample_type == 0) {
      attr.branch_sample_type = kind::user | kind::call_stack | kind::no_cycles | kind::no_flags | kind::hw_index;
    } else if (mode == CallGraph::Mode::fp && architecture_ == "aarch64") {
      attr.sample_regs_user = arm64_link_register;  // A leaf's caller is in no frame.
    }
    if (attr.branch_sample_type != 0) attr.sample_type |= field::branch_stack;
  }

  Result<> set_registers(Attr& attr) const {
    const auto mask_of = [&](const std::optional<std::string>& names) -> Result<uint64_t> {
      if (!names || attr.is_dummy()) return 0;
      return parse_registers(architecture_, *names).map_error([](Error error) {
        error.what = "cannot sample these registers";
        return error;
      });
    };
    attr.sample_regs_user |= SONDE_TRY(mask_of(sampling_.user_registers));
    attr.sample_regs_intr = SONDE_TRY(mask_of(sampling_.interrupt_registers));
    if (attr.sample_regs_user != 0) attr.sample_type |= field::regs_user;
    if (attr.sample_regs_intr != 0) attr.sample_type |= field::regs_intr;
    return {};
  }

  // Under :S one event samples, and each sample holds the counts of the whole group.
  static void set_group_reading(std::span<Draft> group) {
    if (!group.front().reads_group) return;
    // Intel's slots and mem-loads-aux must lead their groups, but are not what the user wants samples of.
    const uint64_t config = group.front().attr.config;
    const bool only_leads = group.size() > 1 && group.front().is_core && (config == 0x400 || config == 0x8203);
    const Draft& sampler = group[only_leads ? 1 : 0];
    for (Draft& draft : group) {
      draft.attr.sample_type |= field::read;
      if (group.size() > 1) draft.attr.read_format |= read_field::group;
      if (&draft == &sampler || draft.overrides.period || draft.overrides.frequency) continue;
      draft.attr.freq = 0;
      draft.attr.sample_period = 0;
      draft.attr.precise_ip = 0;
    }
  }

  // Records of maps and threads come only while their event is on, and only from its CPUs and cgroup.
  bool needs_tracking_event(const Draft& first) const {
    const bool misses_cpus = first.cpus && !std::ranges::includes(*first.cpus, kernel::online_cpus(kernel_));
    const bool misses_children = targets_.inherit && first.overrides.inherit == false;
    return sampling_.separate_tracking || targets_.threads.empty() || misses_cpus || misses_children ||
           first.overrides.time == false;
  }

  Draft tracking_event() const {
    Draft draft;
    draft.name = draft.written_name = "dummy:u";
    draft.pmu = "software";
    draft.is_tracking = true;
    draft.attr = {
        .type = perfdata::event_type::software, .config = perfdata::software_event::dummy, .sample_period = 1};
    set_common(draft);
    draft.attr.sample_type &= ~(field::period | field::raw | field::phys_addr);
    draft.attr.exclude_kernel = draft.attr.exclude_hv = draft.attr.exclude_guest = 1;
    return draft;
  }

  void set_tracking(Attr& attr) const {
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
    attr.mmap_data = (sampling_.fields & field::addr) != 0;
    attr.bpf_event = sampling_.bpf_events;
    attr.build_id = sampling_.build_id_in_maps;
    attr.context_switch = sampling_.context_switches;
    attr.namespaces = sampling_.namespaces;
    attr.cgroup = sampling_.all_cgroups;
  }

  kernel::Kernel& kernel_;
  const Sampling& sampling_;
  const Targets& targets_;
  std::string architecture_;
};

}  // namespace

Result<Plan> plan_sampling(kernel::Kernel& kernel, const Selection& selection, const Sampling& sampling,
                           const Targets& targets, Notes& notes) {
  if (sampling.frequency && sampling.period) {
    return fail_usage("cannot use both -F and -c", "samples come either at a frequency or after a fixed count",
                      "give one of them, or use terms for single events: cycles/period=100000/");
  }
  if (sampling.branch_kinds != 0 && sampling.call_graph.mode == CallGraph::Mode::lbr) {
    return fail_usage("cannot use --call-graph lbr with -b or -j", "both need the CPU's one set of branch records");
  }
  Selection chosen = selection;
  const bool copies_stacks = sampling.call_graph.mode == CallGraph::Mode::dwarf;
  if (selection.requests.empty()) chosen.requests = {{copies_stacks ? "cycles" : "cycles:P"}};
  Catalog catalog = SONDE_TRY(Catalog::open(kernel, selection));
  std::vector<Draft> drafts = SONDE_TRY(draft_selection(catalog, chosen, targets));
  for (Draft& draft : drafts) {
    draft.is_default = selection.requests.empty();
    if (draft.is_expansion) notes.detail(fmt::format("{} includes {}", draft.written_name, draft.name));
  }
  return SamplingPlanner(kernel, sampling, targets).plan(std::move(drafts));
}

}  // namespace sonde::events
