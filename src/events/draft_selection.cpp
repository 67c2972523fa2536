#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "events/draft.h"

namespace sonde::events {
namespace {

class SelectionDrafter {
 public:
  SelectionDrafter(Catalog& catalog, const Selection& selection) : catalog_(catalog), selection_(selection) {}

  Result<std::vector<Draft>> draft() {
    if (selection_.all_user && selection_.all_kernel) {
      return fail_usage("cannot use both --all-user and --all-kernel", "together they leave nothing to measure");
    }
    std::vector<Draft> all;
    for (const EventRequest& request : selection_.requests) {
      const std::vector<WrittenItem> items = SONDE_TRY(parse_event_list(request.text));
      for (const WrittenItem& item : items) {
        std::vector<Draft> drafts = SONDE_TRY(draft_item(request.text, item));
        if (&item == &items.back()) set_filter(drafts, request.filter);
        all.insert(all.end(), drafts.begin(), drafts.end());
      }
    }
    group_loose_topdown_events(catalog_, all);
    return all;
  }

  size_t written_events() const { return position_; }

 private:
  Result<std::vector<Draft>> draft_item(std::string_view text, const WrittenItem& item) {
    std::vector<Draft> drafts;
    for (const WrittenEvent& event : item.events) {
      for (Draft& draft : SONDE_TRY(resolve_event(catalog_, text, event))) {
        // What looked like modifiers may have been the name of a tracepoint.
        const bool has_modifiers =
            draft.attr.type != perfdata::event_type::tracepoint || event.name.find(':') != std::string::npos;
        SONDE_TRY(apply_modifiers((has_modifiers ? event.modifiers : "") + item.modifiers, draft));
        restrict_levels(draft);
        draft.position = position_;
        drafts.push_back(std::move(draft));
      }
      ++position_;
    }
    if (!item.is_group) return drafts;
    drafts = arrange_group(catalog_, std::move(drafts));
    for (Draft& draft : drafts) {
      if (!draft.is_member && draft.tool == Tool::none)
        draft.group_name = item.name.empty() ? "{anon_group}" : item.name;
    }
    return drafts;
  }

  void restrict_levels(Draft& draft) const {
    if (!selection_.all_user && !selection_.all_kernel) return;
    draft.attr.exclude_kernel = selection_.all_user;
    draft.attr.exclude_user = selection_.all_kernel;
    draft.demands.privilege_levels = true;
  }

  void set_filter(std::vector<Draft>& drafts, const std::string& filter) const {
    for (Draft& draft : drafts) {
      if (filter.empty() || draft.position + 1 != position_) continue;
      const bool kernel_can = draft.attr.type == perfdata::event_type::tracepoint || draft.pmu == "kprobe" ||
                              draft.pmu == "uprobe" || (draft.source && draft.source->writes_trace());
      (kernel_can ? draft.filter : draft.sample_filter) = filter;
    }
  }

  Catalog& catalog_;
  const Selection& selection_;
  size_t position_ = 0;
};

Result<> assign_cgroups(std::vector<Draft>& drafts, const std::vector<std::string>& cgroups, size_t written_events) {
  if (cgroups.size() > written_events) {
    return fail_usage("there are more cgroups than events",
                      fmt::format("-G gives its {} to the events in order, and there are only {}",
                                  counted(cgroups.size(), "name"), counted(written_events, "event")),
                      "repeat the event for each cgroup, or use 'stat --for-each-cgroup'");
  }
  for (Draft& draft : drafts) {
    const size_t index = cgroups.size() == 1 ? 0 : draft.position;
    if (index < cgroups.size() && draft.tool == Tool::none) draft.cgroup = cgroups[index];
  }
  return {};
}

Result<> drop_events_without_cpus(std::vector<Draft>& drafts, const std::vector<int>& cpus) {
  const auto has_no_cpu = [&](const Draft& draft) {
    return !cpus.empty() && draft.cpus && !draft.is_uncore &&
           std::ranges::find_first_of(*draft.cpus, cpus) == draft.cpus->end();
  };
  for (const Draft& draft : drafts) {
    const auto stands_in = [&](const Draft& other) { return other.position == draft.position && !has_no_cpu(other); };
    if (!has_no_cpu(draft) || (draft.is_expansion && std::ranges::any_of(drafts, stands_in))) continue;
    return fail(fmt::format("cannot measure {} on CPUs {}", draft.name, format_cpu_list(cpus)),
                fmt::format("it exists only on CPUs {}", format_cpu_list(*draft.cpus)), "choose among those with -C");
  }
  std::erase_if(drafts, has_no_cpu);
  return {};
}

}  // namespace

Result<std::vector<Draft>> draft_selection(Catalog& catalog, const Selection& selection, const Targets& targets) {
  SelectionDrafter drafter(catalog, selection);
  std::vector<Draft> drafts = SONDE_TRY(drafter.draft());
  SONDE_TRY(assign_cgroups(drafts, targets.cgroups, drafter.written_events()));
  SONDE_TRY(drop_events_without_cpus(drafts, targets.cpus));
  return drafts;
}

}  // namespace sonde::events
