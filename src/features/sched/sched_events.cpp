#include "features/sched/sched_events.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/ordered_pass.h"

namespace sonde::features {
namespace {

// The bits of a task's state have changed over the years, so their letters come from the format: { 0x02, "D" }.
std::string state_letters_of(std::string_view format) {
  std::string letters(64, 'R');
  format.remove_prefix(std::min(format.find("__print_flags"), format.size()));
  while (take_until(format, '{'), !format.empty()) {
    std::string_view entry = take_until(format, '}');
    const uint64_t bit = parse_unsigned(trim(take_until(entry, ','))).value_or(0);
    take_until(entry, '"');
    if (std::has_single_bit(bit) && !entry.empty() && isalpha(static_cast<unsigned char>(entry.front())))
      letters[std::countr_zero(bit)] = entry.front();
  }
  return letters;
}

std::string_view text_field(const tracepoints::Field& field, ByteSpan raw) {
  return text_until_nul(field.bytes(raw).value_or(ByteSpan()));
}

}  // namespace

std::optional<SchedReader::Layout> SchedReader::layout_of(const tracepoints::Tracepoint& tracepoint) {
  bool is_whole = true;
  const auto field = [&](std::string_view name) {
    const tracepoints::Field* found = tracepoint.field(name);
    is_whole &= found != nullptr;
    return found ? *found : tracepoints::Field();
  };
  const std::string& name = tracepoint.name;
  Layout layout;
  if (name == "sched:sched_switch") {
    layout = {Kind::context_switch, field("next_pid"), field("next_comm"), field("prev_state"),
              field("prev_prio"),   field("prev_pid"), field("prev_comm")};
  } else if (name == "sched:sched_waking" || name == "sched:sched_wakeup" || name == "sched:sched_wakeup_new") {
    layout = {Kind::wakeup, field("pid"), field("comm")};
  } else if (name == "sched:sched_migrate_task") {
    layout = {Kind::migration, field("pid"), field("comm"), field("orig_cpu"), field("dest_cpu")};
  } else if (name == "sched:sched_stat_runtime") {
    layout = {Kind::runtime, field("pid"), field("comm"), field("runtime")};
  }
  if (!layout.running_tid) layout.running_tid = tracepoint.task;
  return is_whole ? std::optional(layout) : std::nullopt;
}

Result<SchedReader> SchedReader::open(resolve::Recording& recording, Notes& notes) {
  namespace sample_field = perfdata::sample_field;
  const perfdata::Metadata& metadata = recording.metadata();
  const tracepoints::Formats formats(metadata.features.bytes(perfdata::Feature::tracing_data), notes);
  const std::string what = "cannot follow the scheduler in " + printable(metadata.path);
  const std::string remedy = "record with 'sonde sched record'";
  const auto tracepoint_of = [&](const perfdata::Event& event) {
    return event.attr.type == perfdata::event_type::tracepoint ? formats.find(event.attr.config) : nullptr;
  };
  // Both tell of each wakeup, and sched_waking does so in the waker.
  const bool has_waking = std::ranges::any_of(metadata.events.all(), [&](const perfdata::Event& event) {
    return tracepoint_of(event) && tracepoint_of(event)->name == "sched:sched_waking";
  });

  SchedReader reader(recording);
  for (const perfdata::Event& event : metadata.events.all()) {
    Layout& layout = reader.layouts_.emplace_back();
    const tracepoints::Tracepoint* tracepoint = tracepoint_of(event);
    if (!tracepoint || (has_waking && tracepoint->name == "sched:sched_wakeup")) continue;
    const std::optional<Layout> found = layout_of(*tracepoint);
    if (!found) return fail(what, tracepoint->name + " lacks some of its usual fields", remedy);
    layout = *found;
    const perfdata::Attr& attr = event.attr;
    if (layout.kind != Kind::other &&
        !(attr.samples(sample_field::raw) && attr.samples(sample_field::time) && attr.samples(sample_field::cpu)))
      return fail(what, tracepoint->name + " was recorded without its fields, time or CPU", remedy);
    if (layout.kind != Kind::context_switch) continue;
    reader.state_letters_ = state_letters_of(tracepoint->format.text);
    reader.has_stacks_ = attr.samples(sample_field::callchain);
  }
  if (reader.state_letters_.empty()) return fail(what, "it has no sched:sched_switch event", remedy);
  return reader;
}

Result<> SchedReader::read(SchedListener& listener, size_t max_frames) {
  listener_ = &listener;
  max_frames_ = has_stacks_ ? max_frames : 0;
  const auto visit = [&](const perfdata::OrderedRecord& record, resolve::Worker& worker) {
    if (record.record.type() != perfdata::RecordType::sample) return take_side_band(record);
    if (record.event < layouts_.size() && layouts_[record.event].kind == Kind::other) return;
    worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
      if (event == record.event) take_sample(event, sample, record.order, worker.resolver);
    });
  };
  SONDE_TRY(profile::visit_in_order(*recording_, visit, [&] { return listener.wants_more(); }));
  for (; !held_.empty(); held_.pop_front()) tell(held_.front());
  return {};
}

// A task that no record has named goes by the name in the first tracepoint that has one.
SchedTask& SchedReader::task(int32_t tid, std::string_view name) {
  const auto [place, is_new] = by_tid_.try_emplace(tid, tasks_.size());
  if (is_new) {
    tasks_.push_back(
        {.index = place->second, .tid = tid, .name = tid ? fmt::format(":{}", tid) : "swapper", .is_named = tid == 0});
  }
  SchedTask& found = tasks_[place->second];
  if (!found.is_named && !name.empty()) {
    found.name = printable(name);
    found.is_named = true;
  }
  return found;
}

int32_t SchedReader::own_id(int32_t machine_id, uint64_t time) const {
  return ids_.own_id(machine_id, time).value_or(-(machine_id & INT32_MAX));
}

SchedReader::Cpu& SchedReader::cpu_at(uint32_t number) {
  if (number >= cpus_.size()) cpus_.resize(number + 1);
  return cpus_[number];
}

void SchedReader::take_side_band(const perfdata::OrderedRecord& record) {
  using enum perfdata::RecordType;
  const perfdata::RecordType type = record.record.type();
  if ((type != comm && type != fork && type != context_switch && type != lost) || record.event >= layouts_.size())
    return;
  const perfdata::SampleLayout& layout = recording_->metadata().events.layout(record.event);
  const auto decoded = perfdata::decode_side_band(record.record, layout);
  if (!decoded) return;
  if (const auto* named = std::get_if<perfdata::CommRecord>(&*decoded)) {
    if (named->tid != 0)
      take({.kind = Kind::name, .origin = {named->pid, named->tid}, .name = std::string(named->name)});
  } else if (const auto* born = std::get_if<perfdata::TaskRecord>(&*decoded)) {
    if (born->tid == 0) return;
    take({.kind = Kind::fork, .origin = {born->pid, born->tid}, .tid = born->parent_tid, .first = born->already_ran});
  } else if (const auto* change = std::get_if<perfdata::SwitchRecord>(&*decoded)) {
    if (!change->is_out) take({Kind::arrival, layout.origin_of(record.record)});
  } else {
    take({Kind::loss, layout.origin_of(record.record)});
  }
}

void SchedReader::take_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment,
                              resolve::Resolver& resolver) {
  const Layout& layout = layouts_[event];
  const std::optional<uint64_t> tid = layout.tid.number(sample.raw);
  if (!tid || sample.cpu >= max_cpus) return;
  Step step{.kind = layout.kind,
            .origin = sample,
            .tid = static_cast<int32_t>(*tid),
            .first = layout.first.number(sample.raw).value_or(0),
            .second = layout.second.number(sample.raw).value_or(0),
            .name = std::string(text_field(layout.name, sample.raw))};
  if (const auto running = layout.running_tid ? layout.running_tid->number(sample.raw) : std::nullopt) {
    step.running_tid = static_cast<int32_t>(*running);
    ids_.learn(*step.running_tid, sample.tid, sample.time);
  }
  if (layout.kind == Kind::context_switch) {
    step.previous_name = text_field(layout.previous_name, sample.raw);
    if (max_frames_ > 0 && step.running_tid != 0) {
      resolver.enter(sample.pid, sample.tid, moment);
      const auto frames = resolver.stack(sample, recording_->metadata().events[event].attr, max_frames_).frames;
      step.stack.assign(frames.begin(), frames.end());
    }
  }
  take(std::move(step));
}

// A task is woken and switched in before it runs, and only then shows its id in another namespace. So there, the
// story is told well behind the reading.
void SchedReader::take(Step&& step) {
  constexpr size_t max_held = 100'000;
  const bool must_wait = ids_.differ() || !ids_.has_seen_thread();
  for (; held_.size() > (must_wait ? max_held : 0); held_.pop_front()) tell(held_.front());
  if (!must_wait) return tell(step);
  held_.push_back(std::move(step));
}

void SchedReader::tell(const Step& step) {
  const perfdata::Origin& origin = step.origin;
  if (step.kind == Kind::name) {
    task(origin.tid).is_named = false;
    task(origin.tid).is_described = true;
    task(origin.tid, step.name).pid = origin.pid;
  } else if (step.kind == Kind::fork) {
    const bool is_new = step.first == 0;
    const SchedTask& parent = task(step.tid);
    if (is_new) by_tid_.erase(origin.tid);
    SchedTask& child = task(origin.tid, parent.is_named && is_new && !parent.is_idle() ? parent.name : "");
    child.pid = origin.pid;
    child.is_described = true;
    child.parent_tid = step.tid;
  } else if (step.kind == Kind::arrival) {
    tell_arrival(origin);
  } else if (step.kind == Kind::loss) {
    for (uint32_t number = 0; number < cpus_.size(); ++number) {
      if (origin.cpu == number || origin.cpu >= max_cpus) cpus_[number] = {nullptr, origin.time};
    }
    listener_->lost(origin.time);
  } else {
    tell_tracepoint(step);
  }
}

void SchedReader::tell_arrival(const perfdata::Origin& origin) {
  if (origin.tid <= 0 || origin.cpu >= max_cpus) return;
  has_task_switches_ = true;
  const SchedTask& coming = task(origin.tid);
  Cpu& cpu = cpu_at(origin.cpu);
  if (cpu.task == &coming) return;
  cpu = {&coming, origin.time};
  listener_->arrived({origin.time, origin.cpu, coming, coming}, false);
}

void SchedReader::tell_tracepoint(const Step& step) {
  const perfdata::Origin& origin = step.origin;
  // By its last switch a thread has no id left for the sample, so the tracepoint's is used.
  SchedTask& running = task(step.running_tid ? own_id(*step.running_tid, origin.time) : origin.tid, step.previous_name);
  if (running.pid == perfdata::no_task && running.tid >= 0) running.pid = origin.pid;
  const SchedEvent event{origin.time, origin.cpu, running, task(own_id(step.tid, origin.time), step.name)};
  if (step.kind == Kind::context_switch) return tell_switch(step, event);
  if (has_task_switches_ && step.kind != Kind::runtime && !running.is_described && !event.subject.is_described) return;
  if (step.kind == Kind::wakeup) return listener_->woke(event);
  if (step.kind == Kind::migration)
    return listener_->migrated(event, static_cast<int32_t>(step.first), static_cast<int32_t>(step.second));
  if (Absence& absence = absences_[event.subject]; !absence.back)
    absence.back = origin.time - std::min(origin.time, step.first);
  listener_->ran(event, step.first);
}

void SchedReader::tell_switch(const Step& step, const SchedEvent& event) {
  const Cpu before = std::exchange(cpu_at(event.cpu), {&event.subject, event.time});
  const Absence absence = std::exchange(absences_[event.running], {event.time});
  const bool is_expected = before.task && before.task->tid == event.running.tid;
  ++switches_;
  broken_switches_ += before.task && !is_expected;
  has_seen_idle_leave_ |= event.running.is_idle();
  has_idle_gaps_ |= before.task && before.task->is_idle() && !is_expected;

  SchedSwitch change{event,
                     step.first ? state_letters_[std::countr_zero(step.first)] : 'R',
                     static_cast<int32_t>(step.second),
                     step.name,
                     std::nullopt,
                     step.stack};
  if (is_expected) {
    change.came = before.since;
  } else if (absence.back && !event.running.is_idle() && (before.since != 0 || absence.left != 0)) {
    // The time since the CPU's last recorded switch is partly that of tasks which were not seen.
    change.came = std::min(event.time, std::max({*absence.back, absence.left, before.since}));
    listener_->arrived({*change.came, event.cpu, event.running, event.running}, true);
  }
  listener_->switched(change);
}

}  // namespace sonde::features
