#include "analysis/sched_events.h"

#include <fmt/format.h>

#include "analysis/in_order.h"
#include "base/text.h"

namespace sonde::analysis {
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
    layout = {Layout::Kind::context_switch, field("next_pid"), field("next_comm"), field("prev_state"),
              field("prev_prio"),           field("prev_pid"), field("prev_comm")};
  } else if (name == "sched:sched_waking" || name == "sched:sched_wakeup" || name == "sched:sched_wakeup_new") {
    layout = {Layout::Kind::wakeup, field("pid"), field("comm")};
  } else if (name == "sched:sched_migrate_task") {
    layout = {Layout::Kind::migration, field("pid"), field("comm"), field("orig_cpu"), field("dest_cpu")};
  } else if (name == "sched:sched_stat_runtime") {
    layout = {Layout::Kind::runtime, field("pid"), field("comm"), field("runtime")};
  }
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
    if (layout.kind != Layout::Kind::other &&
        !(attr.samples(sample_field::raw) && attr.samples(sample_field::time) && attr.samples(sample_field::cpu)))
      return fail(what, tracepoint->name + " was recorded without its fields, time or CPU", remedy);
    if (layout.kind != Layout::Kind::context_switch) continue;
    reader.state_letters_ = state_letters_of(tracepoint->format.text);
    reader.has_stacks_ = attr.samples(sample_field::callchain);
  }
  if (reader.state_letters_.empty()) return fail(what, "it has no sched:sched_switch event", remedy);
  return reader;
}

Result<> SchedReader::read(SchedListener& listener, size_t most_frames) {
  listener_ = &listener;
  most_frames_ = has_stacks_ ? most_frames : 0;
  const auto visit = [&](const perfdata::OrderedRecord& record, resolve::Worker& worker) {
    if (record.record.type() != perfdata::RecordType::sample) return learn(record);
    if (record.event < layouts_.size() && layouts_[record.event].kind == Layout::Kind::other) return;
    worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
      if (event == record.event) tell(event, sample, record.order, worker.resolver);
    });
  };
  return visit_in_order(*recording_, visit, [&] { return listener.wants_more(); });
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

void SchedReader::learn(const perfdata::OrderedRecord& record) {
  const perfdata::RecordType type = record.record.type();
  if ((type != perfdata::RecordType::comm && type != perfdata::RecordType::fork) || record.event >= layouts_.size())
    return;
  const auto decoded = perfdata::decode_side_band(record.record, recording_->metadata().events.layout(record.event));
  if (!decoded) return;
  if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded)) {
    if (comm->tid == 0) return;
    task(comm->tid).is_named = false;
    task(comm->tid, comm->name).pid = comm->pid;
  } else if (const auto& fork = std::get<perfdata::TaskRecord>(*decoded); fork.tid != 0) {
    const SchedTask& parent = task(fork.parent_tid);
    if (!fork.already_ran) by_tid_.erase(fork.tid);
    SchedTask& child = task(fork.tid, parent.is_named && !fork.already_ran ? parent.name : "");
    child.pid = fork.pid;
    child.parent_tid = fork.parent_tid;
  }
}

void SchedReader::tell(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment,
                       resolve::Resolver& resolver) {
  const Layout& layout = layouts_[event];
  const bool is_switch = layout.kind == Layout::Kind::context_switch;
  const auto number = [&](const tracepoints::Field& field) { return field.number(sample.raw).value_or(0); };
  const std::optional<uint64_t> tid = layout.tid.number(sample.raw);
  if (!tid || sample.cpu >= most_cpus) return;
  // By its last switch a thread has no id left for the sample, so the tracepoint's is used.
  SchedTask& running =
      is_switch ? task(static_cast<int32_t>(number(layout.previous_tid)), text_field(layout.previous_name, sample.raw))
                : task(sample.tid);
  if (running.pid == perfdata::no_task) running.pid = sample.pid;
  const std::string_view name = text_field(layout.name, sample.raw);
  const SchedEvent told{sample.time, sample.cpu, running, task(static_cast<int32_t>(*tid), name)};

  if (layout.kind == Layout::Kind::wakeup) return listener_->woke(told);
  if (layout.kind == Layout::Kind::runtime) return listener_->ran(told, number(layout.first));
  if (!is_switch) {
    return listener_->migrated(told, static_cast<int32_t>(number(layout.first)),
                               static_cast<int32_t>(number(layout.second)));
  }
  if (sample.cpu >= on_cpu_.size()) on_cpu_.resize(sample.cpu + 1);
  const SchedTask* expected = std::exchange(on_cpu_[sample.cpu], &told.subject);
  broken_switches_ += expected && expected->tid != running.tid;

  const uint64_t state = number(layout.first);
  SchedSwitch change{told, state ? state_letters_[std::countr_zero(state)] : 'R',
                     static_cast<int32_t>(number(layout.second)), name};
  if (most_frames_ > 0 && !running.is_idle()) {
    resolver.enter(sample.pid, sample.tid, moment);
    change.stack = resolver.stack(sample, recording_->metadata().events[event].attr, most_frames_).frames;
  }
  listener_->switched(change);
}

}  // namespace sonde::analysis
