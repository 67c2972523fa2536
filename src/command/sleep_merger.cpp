#include "command/sleep_merger.h"

namespace sonde::command {

Result<SleepMerger> SleepMerger::make(const perfdata::Metadata& metadata, Notes& notes) {
  const std::string what = "cannot tell where tasks waited";
  const tracepoints::Formats formats(metadata.features.bytes(perfdata::Feature::tracing_data), notes);
  SleepMerger merger(metadata.events);
  for (const perfdata::Event& event : metadata.events.all()) {
    Event& known = merger.events_.emplace_back();
    const auto* tracepoint =
        event.attr.type == perfdata::event_type::tracepoint ? formats.find(event.attr.config) : nullptr;
    if (!tracepoint) continue;
    const Role role = tracepoint->name == "sched:sched_switch"            ? Role::leaving
                      : tracepoint->name == "sched:sched_process_exit"    ? Role::exiting
                      : tracepoint->name.starts_with("sched:sched_stat_") ? Role::waited
                                                                          : Role::other;
    if (const tracepoints::Field* task = tracepoint->field(role == Role::leaving ? "prev_pid" : "pid"))
      known = {role, *task};
    if (role == Role::leaving && !event.attr.samples(perfdata::sample_field::period))
      return fail(what, "the switches have no periods to hold the times", "record with -P");
  }
  const auto has = [&](Role role) { return std::ranges::count(merger.events_, role, &Event::role) > 0; };
  if (!has(Role::leaving) || !has(Role::waited)) {
    return fail(what, "that takes sched:sched_switch and an event such as sched:sched_stat_sleep",
                "record both with -g, or use 'sonde record --off-cpu', which needs no second step");
  }
  return merger;
}

bool SleepMerger::take(const perfdata::OrderedRecord& record, Bytes& out) {
  if (record.record.type() != perfdata::RecordType::sample || record.event >= events_.size()) return false;
  const Event& event = events_[record.event];
  if (event.role == Role::other) return false;
  perfdata::Sample sample;
  const auto task =
      table_->layout(record.event).decode(record.record, sample) ? event.task.number(sample.raw) : std::nullopt;
  if (!task) return true;
  if (event.role == Role::leaving) {
    last_switches_[*task] = {record.event, Bytes(record.record.bytes().begin(), record.record.bytes().end())};
  } else if (event.role == Role::exiting) {
    last_switches_.erase(*task);
  } else if (const auto found = last_switches_.find(*task); found != last_switches_.end()) {
    const perfdata::SampleLayout& layout = table_->layout(found->second.event);
    perfdata::Sample merged;
    layout.decode(perfdata::Record(found->second.record.data()), merged);
    merged.time = sample.time;
    merged.period = sample.period;
    layout.encode(merged, out);
  }
  return true;
}

}  // namespace sonde::command
