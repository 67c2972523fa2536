#include <fmt/format.h>

#include "events/draft.h"
#include "events/generic_events.h"

namespace sonde::events {

Result<Plan> plan_counting(Catalog& catalog, const Selection& selection, const Targets& targets) {
  namespace read_field = perfdata::read_field;
  std::vector<Draft> drafts = SONDE_TRY(draft_selection(catalog, selection, targets));
  for (Draft& draft : drafts) {
    if (!draft.sample_filter.empty()) {
      return fail_usage(fmt::format("cannot filter {}", draft.name), "in counting, only tracepoints take a filter",
                        "put --filter right after the -e that ends with the tracepoint");
    }
    perfdata::Attr& attr = draft.attr;
    const bool follows_threads = !targets.threads.empty() && !draft.is_uncore;
    attr.sample_type = perfdata::sample_field::identifier;
    attr.read_format = read_field::time_enabled | read_field::time_running;
    attr.inherit = draft.overrides.inherit.value_or(targets.inherit) && follows_threads;
    // One read gives a group's counts as they were at one moment. An inherited group has Counter::group_reader for
    // that.
    if (!attr.inherit && (draft.is_member || !draft.group_name.empty())) {
      attr.read_format |= read_field::id | read_field::group;
    }
    attr.disabled = !draft.is_member;
    attr.enable_on_exec = attr.disabled && targets.starts_at_exec && follows_threads;
    if (is_clock(attr)) {
      draft.unit = "msec";
      draft.scale = 1e-6;
    }
    if (draft.tool != Tool::none) draft.unit = "ns";
  }
  return Plan(drafts.begin(), drafts.end());
}

}  // namespace sonde::events
