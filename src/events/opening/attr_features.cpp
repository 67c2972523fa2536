#include "events/opening/attr_features.h"

#include <cerrno>

namespace sonde::events {
namespace {

using perfdata::Attr;

template <uint64_t Fields>
constexpr AttrFeature asked_sample_field(std::string_view name, std::string_view since) {
  return {name, since, [](const Attr& a) { return a.samples(Fields); }, [](Attr& a) { a.sample_type |= Fields; }};
}

template <uint64_t Kind>
constexpr AttrFeature branch_feature(std::string_view name, std::string_view since, bool optional) {
  void (*remove)(Attr&) = [](Attr& a) { a.branch_sample_type &= ~Kind; };
  return {name, since, [](const Attr& a) { return (a.branch_sample_type & Kind) != 0; },
          [](Attr& a) {
            a.sample_type |= perfdata::sample_field::branch_stack;
            a.branch_sample_type = perfdata::branch_kind::any | perfdata::branch_kind::user | Kind;
          },
          optional ? remove : nullptr};
}

constexpr uint64_t both_weights = perfdata::sample_field::weight | perfdata::sample_field::weight_struct;

constexpr AttrFeature attr_features[] = {
    {"the term config4", "6.19", [](const Attr& a) { return a.config4 != 0; }, [](Attr& a) { a.config4 = 1; }},
    {"group counts in the samples of child tasks", "6.12",
     [](const Attr& a) { return a.inherit && a.samples(perfdata::sample_field::read); },
     [](Attr& a) {
       a.inherit = 1;
       a.sample_type |= perfdata::sample_field::read | perfdata::sample_field::tid;
     },
     [](Attr& a) { a.inherit = 0; }, "new threads and child processes are not sampled"},
    branch_feature<perfdata::branch_kind::counters>("branch counters", "6.8", false),
    {"the term config3", "6.3", [](const Attr& a) { return a.config3 != 0; }, [](Attr& a) { a.config3 = 1; }},
    branch_feature<perfdata::branch_kind::priv_save>("the privilege level of branches", "6.1", false),
    {"each event's count of lost samples", "6.0",
     [](const Attr& a) { return (a.read_format & perfdata::read_field::lost) != 0; },
     [](Attr& a) { a.read_format |= perfdata::read_field::lost; },
     [](Attr& a) { a.read_format &= ~perfdata::read_field::lost; }},
    {"build ids in map records", "5.12", [](const Attr& a) { return a.build_id != 0; }, [](Attr& a) { a.build_id = 1; },
     [](Attr& a) { a.build_id = 0; }},
    {"weights in several parts", "5.12", [](const Attr& a) { return a.samples(perfdata::sample_field::weight_struct); },
     [](Attr& a) { a.sample_type |= perfdata::sample_field::weight_struct; },
     [](Attr& a) { a.sample_type ^= both_weights; }},
    asked_sample_field<perfdata::sample_field::code_page_size>("--code-page-size", "5.11"),
    asked_sample_field<perfdata::sample_field::data_page_size>("--data-page-size", "5.11"),
    asked_sample_field<perfdata::sample_field::cgroup>("--all-cgroups", "5.7"),
    branch_feature<perfdata::branch_kind::hw_index>("the index of branch records", "5.7", true),
    {"records of BPF programs", "5.1", [](const Attr& a) { return a.bpf_event || a.ksymbol; },
     [](Attr& a) { a.bpf_event = a.ksymbol = 1; }, [](Attr& a) { a.bpf_event = a.ksymbol = 0; }},
    asked_sample_field<perfdata::sample_field::phys_addr>("--phys-data", "4.13"),
    {"--namespaces", "4.11", [](const Attr& a) { return a.namespaces != 0; }, [](Attr& a) { a.namespaces = 1; }},
    {"a limit on a call chain's frames", "4.8", [](const Attr& a) { return a.sample_max_stack != 0; },
     [](Attr& a) { a.sample_max_stack = 1; }},
    {"--switch-events", "4.3", [](const Attr& a) { return a.context_switch != 0; },
     [](Attr& a) { a.context_switch = 1; }},
};

// Unknown bits are refused before permissions are checked or a PMU is asked, so any other answer means "known".
bool kernel_refuses(kernel::Kernel& kernel, void (*add)(Attr&)) {
  Attr probe{.type = perfdata::event_type::software, .config = perfdata::software_event::dummy};
  probe.disabled = probe.exclude_kernel = probe.exclude_hv = 1;
  add(probe);
  probe.size = perfdata::smallest_attr_size(probe);
  const auto opened = kernel.open_event(probe, {.tid = kernel::this_thread});
  return !opened && (opened.error() == EINVAL || opened.error() == E2BIG);
}

}  // namespace

const AttrFeature* find_missing_feature(kernel::Kernel& kernel, const Attr& attr) {
  if (kernel_refuses(kernel, [](Attr&) {})) return nullptr;
  for (const AttrFeature& feature : attr_features) {
    if (feature.is_used(attr) && kernel_refuses(kernel, feature.add)) return &feature;
  }
  return nullptr;
}

}  // namespace sonde::events
