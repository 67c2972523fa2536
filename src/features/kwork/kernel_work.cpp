#include "features/kwork/kernel_work.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

struct WorkEvents {
  std::string_view raise, begin, end;
  std::string_view id, begin_fields;
};
constexpr WorkEvents work_events[] = {
    {"", "irq:irq_handler_entry", "irq:irq_handler_exit", "irq", "irq,name"},
    {"irq:softirq_raise", "irq:softirq_entry", "irq:softirq_exit", "vec", "vec"},
    {"workqueue:workqueue_activate_work", "workqueue:workqueue_execute_start", "workqueue:workqueue_execute_end",
     "work", "work,function"},
    {"", "sched:sched_switch"},
};

}  // namespace

std::vector<std::string> work_tracepoints(WorkKind kind) {
  const WorkEvents& events = work_events[static_cast<size_t>(kind)];
  std::vector<std::string> names;
  for (const std::string_view name : {events.raise, events.begin, events.end}) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

// A work item can be queued on one CPU, begin on a second and end on a third.
WorkFinder::Pending WorkFinder::pending(WorkKind kind, const profile::TracepointHit& hit) {
  return {kind, kind == WorkKind::workqueue ? 0 : hit.sample.cpu, hit.number(0)};
}

bool WorkFinder::listen(std::span<const WorkKind> kinds) {
  softirq_names_ = pass_.value_names("irq:softirq_entry", "vec");
  pass_.on_loss([this] {
    raised_.clear();
    begun_.clear();
  });
  bool is_found = false;
  for (const WorkKind kind : kinds) {
    if (kind == WorkKind::sched) continue;
    const WorkEvents& events = work_events[static_cast<size_t>(kind)];
    pass_.on(events.raise, events.id,
             [this, kind](const profile::TracepointHit& hit) { raised_[pending(kind, hit)] = hit.sample.time; });
    is_found |= pass_.on(events.begin, events.begin_fields, std::bind_front(&WorkFinder::begin, this, kind)) &&
                pass_.on(events.end, events.id, std::bind_front(&WorkFinder::end, this, kind));
  }
  return is_found;
}

KernelWork WorkFinder::describe(WorkKind kind, const profile::TracepointHit& hit) const {
  KernelWork work{works_.size(), kind, hit.sample.cpu};
  if (kind == WorkKind::irq) {
    work.name = printable(hit.text(1));
    work.label = fmt::format("{}:{}", work.name, hit.number(0));
  } else if (kind == WorkKind::softirq) {
    const auto named = std::ranges::find(softirq_names_, hit.number(0), &std::pair<uint64_t, std::string>::first);
    if (named != softirq_names_.end()) work.name = printable(named->second);
    work.label = fmt::format("(s){}:{}", work.name, hit.number(0));
  } else {
    work.name = pass_.function_name(hit.kernel_frame(hit.number(1)));
    work.label = "(w)" + work.name;
  }
  return work;
}

void WorkFinder::begin(WorkKind kind, const profile::TracepointHit& hit) {
  // Devices can share an interrupt, and the memory of a work item is used again for others.
  const uint64_t handler = kind == WorkKind::irq         ? absl::HashOf(hit.text(1))
                           : kind == WorkKind::workqueue ? hit.number(1)
                                                         : 0;
  const KernelWork*& work = by_key_[{kind, hit.sample.cpu, hit.number(0), handler}];
  if (!work) work = &works_.emplace_back(describe(kind, hit));
  const auto raised = raised_.extract(pending(kind, hit));
  begun_[pending(kind, hit)] = {work, raised ? std::optional(std::min(raised.mapped(), hit.sample.time)) : std::nullopt,
                                hit.sample.time};
}

void WorkFinder::end(WorkKind kind, const profile::TracepointHit& hit) {
  const auto found = begun_.extract(pending(kind, hit));
  if (!found) return;
  const Begun& begun = found.mapped();
  take_({*begun.work, begun.raised, begun.start, std::max(begun.start, hit.sample.time), hit});
}

}  // namespace sonde::features
