#include "capture/session.h"

#include <sched.h>

#include <map>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/rings/ring_budget.h"
#include "capture/targets/existing_tasks.h"
#include "capture/targets/processes.h"

namespace sonde::capture {
namespace {

constexpr size_t rings_per_drainer = 16;
constexpr size_t max_drainers_for_threads = 8;

struct SessionPlan {
  events::Targets targets;
  events::Plan events;
  size_t ring_count = 0;
  size_t ring_bytes = 0;
};

// Other readers look for a file's unwind tables in its mappings, and those are not executable.
void follow_unwind_tables(events::Plan& plan) {
  const auto has_copy = [](const auto& event) { return event.attr.samples(perfdata::sample_field::stack_user); };
  if (std::ranges::none_of(plan, has_copy)) return;
  for (events::PlannedEvent& event : plan) event.attr.mmap_data |= event.attr.mmap;
}

Result<SessionPlan> plan_session(kernel::Kernel& kernel, const SessionOptions& options, const Target& target,
                                 int workload_pid, Notes& notes) {
  if (options.per_thread && target.kind == Target::Kind::cpus) {
    return fail_usage("--per-thread needs a command, -p, -t or -u", "-a, -C and -G follow CPUs, not threads");
  }
  SessionPlan plan;
  plan.targets =
      target.event_targets(options.per_thread ? Target::Spread::per_thread : Target::Spread::per_cpu, workload_pid);
  plan.targets.inherit &= !options.per_thread;
  plan.targets.starts_at_exec &= !options.starts_paused;
  events::Sampling sampling = options.sampling;
  sampling.separate_tracking |= options.starts_paused;
  plan.events = SONDE_TRY(events::plan_sampling(kernel, options.selection, sampling, plan.targets, notes));
  if (!options.fits_stack_copies) follow_unwind_tables(plan.events);
  if (options.adjust_plan) options.adjust_plan(plan.events);
  plan.ring_count = options.per_thread ? plan.targets.threads.size() : plan.targets.cpus.size();
  plan.ring_bytes = options.ring_bytes ? *options.ring_bytes : choose_ring_size(kernel, plan.events, plan.ring_count);
  return plan;
}

struct FittedEvents {
  events::Plan events;
  std::optional<std::string> note;
};

Result<FittedEvents> fit_to_rings(const SessionPlan& plan, const SessionOptions& options) {
  FittedEvents fitted{plan.events};
  if (options.fits_stack_copies) {
    fitted.note = fit_stack_copies(fitted.events, plan.ring_bytes, options.ring_bytes.has_value());
  }
  if (const size_t least = smallest_ring_size(fitted.events); plan.ring_bytes < least) {
    return fail(fmt::format("cannot record into buffers of {} KB", plan.ring_bytes >> 10), "one sample would not fit",
                fmt::format("use -m {}K or more, or copy less with --call-graph dwarf,BYTES", least >> 10));
  }
  set_wakeup_marks(fitted.events, plan.ring_bytes);
  for (events::PlannedEvent& event : fitted.events) {
    if (!options.wakes_at_once) break;
    event.attr.watermark = 0;
    event.attr.wakeup_events = 1;
  }
  return fitted;
}

Failure cannot_lock_rings(const SessionPlan& plan) {
  return fail(fmt::format("cannot get {} of {} KB", counted(plan.ring_count, "buffer"), plan.ring_bytes >> 10),
              "that is more memory than this user may lock, together with any other recording",
              "ask for less with -m, or raise ulimit -l or the setting kernel.perf_event_mlock_kb");
}

// The kinds of record that any event asks for.
perfdata::Attr combined_tracking(const perfdata::EventTable& events) {
  perfdata::Attr combined{.exclude_kernel = 1};
  for (const perfdata::Event& event : events.all()) {
    combined.mmap_data |= event.attr.mmap_data;
    combined.namespaces |= event.attr.namespaces;
    combined.cgroup |= event.attr.cgroup;
    combined.exclude_kernel &= event.attr.exclude_kernel || event.attr.is_dummy();
  }
  return combined;
}

std::map<int, std::vector<int>> threads_by_process(kernel::Kernel& kernel, const Target& target) {
  std::map<int, std::vector<int>> threads;
  for (const Task& task : target.tasks) threads[task.pid].push_back(task.tid);
  if (target.kind == Target::Kind::cpus) {
    for (const int pid : list_processes(kernel)) threads[pid];
  }
  // Threads that began since the target was chosen may have inherited its events.
  if (target.kind == Target::Kind::cpus || target.inherit) {
    for (auto& [pid, tids] : threads) tids = list_threads(kernel, pid);
  }
  return threads;
}

}  // namespace

Session::Session(kernel::Kernel& kernel, SessionOptions options, Target target, int workload_pid, Notes& notes)
    : kernel_(kernel),
      options_(std::move(options)),
      target_(std::move(target)),
      workload_pid_(workload_pid),
      notes_(notes) {}

Result<std::unique_ptr<Session>> Session::open(kernel::Kernel& kernel, const SessionOptions& options, Target target,
                                               int workload_pid, Notes& notes) {
  std::unique_ptr<Session> session(new Session(kernel, options, std::move(target), workload_pid, notes));
  Output nowhere;
  Notes repeated(nowhere);
  Notes* told = &notes;
  SONDE_TRY(session->target_.open_on_all_threads(
      kernel, [&] { return session->open_events_and_rings(*std::exchange(told, &repeated)); }));
  return session;
}

Result<events::OpenedEvents> Session::rehearse(kernel::Kernel& kernel, const SessionOptions& options,
                                               const Target& target, Notes& notes) {
  const SessionPlan plan = SONDE_TRY(plan_session(kernel, options, target, kernel::this_thread, notes));
  FittedEvents fitted = SONDE_TRY(fit_to_rings(plan, options));
  if (fitted.note) notes.note(*fitted.note);
  return events::rehearse_plan(kernel, std::move(fitted.events), plan.targets, notes);
}

// The size of the rings is part of the events, so each smaller try opens them anew.
Result<> Session::open_events_and_rings(Notes& notes) {
  traces_ = {};
  rings_.clear();
  SessionPlan plan = SONDE_TRY(plan_session(kernel_, options_, target_, workload_pid_, notes));
  targets_ = plan.targets;
  const size_t wanted_bytes = plan.ring_bytes;
  Output nowhere;
  Notes repeated(nowhere);
  for (;; plan.ring_bytes /= 2) {
    const bool is_first_try = plan.ring_bytes == wanted_bytes;
    Result<FittedEvents> fitted = fit_to_rings(plan, options_);
    if (!fitted) return is_first_try ? Failure(fitted.error()) : cannot_lock_rings(plan);
    opened_ = {};
    opened_ =
        SONDE_TRY(events::open_plan(kernel_, std::move(fitted->events), plan.targets, is_first_try ? notes : repeated));
    std::optional<Rings> rings = SONDE_TRY(map_rings(kernel_, opened_, plan.ring_bytes));
    if (!rings && (options_.ring_bytes || plan.ring_bytes == page_size())) return cannot_lock_rings(plan);
    if (!rings) continue;

    rings_ = *std::move(rings);
    traces_ = SONDE_TRY(TraceSet::map(kernel_, opened_, rings_, options_.trace_bytes,
                                      options_.snapshots != SessionOptions::Snapshots::none));
    if (options_.on_opened) options_.on_opened(opened_);
    ring_bytes_ = plan.ring_bytes;
    table_ = perfdata::EventTable(opened_.described());
    if (fitted->note) {
      notes.note(*fitted->note);
    } else if (!is_first_try) {
      notes.note(fmt::format("the buffers hold only {} KB each, as no more memory may be locked; raise ulimit -l",
                             plan.ring_bytes >> 10));
    }
    notes.detail(fmt::format("{} of {} KB", counted(rings_.size(), "buffer"), plan.ring_bytes >> 10));
    return {};
  }
}

std::vector<std::vector<Ring*>> Session::drain_groups() const {
  size_t count = (rings_.size() + rings_per_drainer - 1) / rings_per_drainer;
  if (options_.per_thread) count = std::min(count, max_drainers_for_threads);
  std::map<std::string, std::vector<Ring*>> by_name;
  for (size_t i = 0; i < rings_.size(); ++i) {
    const std::string name = options_.drain_unit && !options_.per_thread
                                 ? kernel::cpu_unit_name(kernel_, *options_.drain_unit, rings_[i]->cpu())
                                 : std::to_string(i * count / rings_.size());
    by_name[name].push_back(rings_[i].get());
  }
  std::vector<std::vector<Ring*>> groups;
  groups.reserve(by_name.size());
  for (auto& [name, rings] : by_name) groups.push_back(std::move(rings));
  notes_.detail(fmt::format("{} to empty them", counted(groups.size(), "thread")));
  return groups;
}

cli::Option realtime_option(int* priority) {
  const auto parse = [](std::string_view text) -> Result<int> {
    const auto number = parse_unsigned(trim(text));
    if (!number || *number > 99) return cli::bad_value("the priorities go from 1 to 99");
    return static_cast<int>(*number);
  };
  return {'r', "realtime=PRIORITY", cli::parsed_into(priority, parse), "Empty the buffers at this SCHED_FIFO priority"};
}

// Threads inherit their policy. Only these get the priority: one that unwinds stacks could starve the workload.
Result<> Session::start_drain() {
  const int usual_policy = ::sched_getscheduler(0);
  sched_param usual{};
  ::sched_getparam(0, &usual);
  const sched_param urgent{.sched_priority = options_.realtime_priority};
  if (urgent.sched_priority > 0 && ::sched_setscheduler(0, SCHED_FIFO, &urgent) != 0)
    return fail_errno("cannot use a real-time priority", errno, "run as root or with CAP_SYS_NICE, or raise ulimit -r");
  auto started = Drain::start(drain_groups(), table_, options_.drain_interval, options_.hurry_fd, options_.sources);
  if (urgent.sched_priority > 0) ::sched_setscheduler(0, usual_policy, &usual);
  drain_ = SONDE_TRY(std::move(started));
  return {};
}

Result<> Session::start(stream::RecordSink& sink) {
  sink_ = &sink;
  kernel_.raise_file_limit();  // Sinks hold files open.
  is_sampling_ = !options_.starts_paused;
  if (target_.kind == Target::Kind::cpus && traces_.empty()) cpu_watch_.emplace(kernel_);
  SONDE_TRY(start_drain());
  // Following begins before describing, so that no mapping falls between the two. Sampling of CPUs begins after it,
  // so that the profile is not of us.
  const bool samples_at_once = target_.kind != Target::Kind::cpus && !options_.starts_paused;
  SONDE_TRY(samples_at_once ? opened_.start(kernel_) : opened_.start_tracking(kernel_));
  SONDE_TRY(describe_existing());
  drain_->deliver_to(*sink_);
  return samples_at_once || options_.starts_paused ? Result<>() : opened_.start(kernel_);
}

Result<> Session::move_traces_to(perfdata::Writer& writer) {
  if (options_.snapshots != SessionOptions::Snapshots::none && !wants_snapshot_.exchange(false)) return {};
  return traces_.move_to(writer, kernel_, is_sampling_);
}

Result<> Session::set_sampling(bool on) {
  is_sampling_ = on;
  return opened_.set_enabled(kernel_, on);
}

Result<> Session::follow_hotplug() {
  if (!cpu_watch_) {
    // A thread's events outlast a CPU's absence, but there are none for a CPU that was not there at the start.
    for (const int cpu : kernel::online_cpus(kernel_)) {
      if (options_.per_thread || std::ranges::binary_search(target_.cpus, cpu)) continue;
      notes_.warn({fmt::format("CPU {} came online", cpu), "what runs there is not sampled",
                   "start the recording again to include it, or use -a"});
    }
    return {};
  }
  const std::vector<int> cpus = cpu_watch_->newcomers();
  if (cpus.empty()) return {};
  SONDE_TRY(drain_->stop());  // The other CPUs' records wait in their rings meanwhile.
  for (const int cpu : cpus) {
    SONDE_TRY(describe_losses(cpu));
    if (const Result<> opened = reopen_on(cpu); !opened) {
      notes_.warn({fmt::format("CPU {} came online, and is not sampled", cpu), opened.error().summary(),
                   "start the recording again to include it"});
    }
  }
  SONDE_TRY(start_drain());
  drain_->deliver_to(*sink_);
  return {};
}

// The file's list of ids is written already, so the new counters go by the ids of old ones.
Result<> Session::reopen_on(int cpu) {
  const bool is_wanted = !target_.cpus_chosen || std::ranges::binary_search(target_.cpus, cpu);
  const auto is_here = [cpu](const events::Counter& counter) { return counter.cpu == cpu; };
  std::erase_if(rings_, [cpu](const auto& ring) { return ring->cpu() == cpu; });
  for (events::OpenedEvent& event : opened_.events) std::erase_if(event.counters, is_here);
  for (const perfdata::Event& event : table_.all()) {
    if (event.attr.samples(perfdata::sample_field::read)) return fail("the counts in samples would start again");
  }

  events::Targets targets = targets_;
  targets.cpus = {cpu};
  events::OpenedEvents fresh =
      SONDE_TRY(events::open_plan(kernel_, {opened_.events.begin(), opened_.events.end()}, targets, notes_));
  if (fresh.events.size() != table_.size()) return fail("it has other events than the rest");
  Ring::IdAliases aliases;
  for (uint32_t index = 0; index < table_.size(); ++index) {
    events::OpenedEvent& event = fresh.events[index];
    const bool is_kept = (is_wanted || event.is_tracking) && !table_[index].ids.empty();
    std::erase_if(event.counters, [&](const auto& counter) { return !is_kept || !is_here(counter); });
    for (events::Counter& counter : event.counters) {
      const uint64_t alias = table_[index].ids.front();
      aliases[std::exchange(counter.id, alias)] = alias;
    }
  }
  std::optional<Rings> rings = SONDE_TRY(map_rings(kernel_, fresh, ring_bytes_));
  if (!rings) return fail("no more memory may be locked for its buffer");
  if (options_.on_opened) options_.on_opened(fresh);
  SONDE_TRY(is_sampling_ ? fresh.set_enabled(kernel_, true) : fresh.start_tracking(kernel_));
  for (auto& ring : *rings) rings_.emplace_back(std::move(ring))->set_aliases(aliases);
  for (uint32_t index = 0; index < table_.size(); ++index)
    std::ranges::move(fresh.events[index].counters, std::back_inserter(opened_.events[index].counters));
  return {};
}

Result<> Session::describe_existing() {
  const perfdata::Attr tracking = combined_tracking(table_);
  const TaskDescriber describer(kernel_, tracking, table_.layout(0));
  Bytes records;
  if (!tracking.exclude_kernel && !describe_kernel(kernel_, table_.layout(0), records)) {
    notes_.warn({"samples in the kernel will have no names", "/proc/kallsyms is missing, or hides its addresses",
                 "run as root, or have root run: sysctl kernel.kptr_restrict=0"});
  }
  if (options_.described.cgroups) describer.describe_cgroups(records);
  if (target_.kind == Target::Kind::workload) describer.describe_held_process(workload_pid_, records);
  SONDE_TRY(sink_->send(std::move(records)));

  if (!options_.described.threads) return {};
  size_t closed_processes = 0;
  for (const auto& [pid, tids] : threads_by_process(kernel_, target_)) {
    Bytes process;
    if (!describer.describe_process(pid, tids, process, options_.described.mappings)) ++closed_processes;
    SONDE_TRY(sink_->send(std::move(process)));
  }
  if (closed_processes > 0) {
    notes_.warn({fmt::format("the code of {} running process{} will have no names", closed_processes,
                             closed_processes > 1 ? "es" : ""),
                 "this user may not read their maps", "run as root, or with CAP_SYS_PTRACE"});
  }
  return {};
}

std::optional<perfdata::Counter> Session::read(const events::OpenedEvent& event, const events::Counter& counter) const {
  std::vector<uint64_t> words(3 + 3 * opened_.events.size());  // As much as a group of all of them gives.
  words.resize(kernel_.read_counter(counter.fd.get(), words).value_or(0));
  const auto counters = perfdata::Counters::decode(std::as_bytes(std::span(words)), event.attr.read_format);
  for (size_t i = 0; counters && i < counters->size(); ++i) {
    if (counters->size() == 1 || (*counters)[i].id == counter.id) return (*counters)[i];
  }
  return std::nullopt;
}

bool Session::samples_kernel() const { return !combined_tracking(table_).exclude_kernel; }

std::string loss_text(uint64_t lost, uint64_t kept, std::string_view noun) {
  return fmt::format("lost {} ({:.2f}%)", counted(lost, noun),
                     100.0 * static_cast<double>(lost) / static_cast<double>(lost + kept));
}

Error explain_live_loss(uint64_t lost, uint64_t kept, bool has_filled_a_ring) {
  const std::string what = loss_text(lost, kept, "sample");
  if (!has_filled_a_ring) {
    return {what, "the kernel or the PMU dropped them, although no buffer was full", "sample less often with -F or -c"};
  }
  return {what, "the buffers filled faster than they could be emptied",
          "enlarge them with -m, or sample less often with -F or -c"};
}

// A ring says what it lost only once it has room again, so the last losses are known from the counters alone.
Result<> Session::describe_losses(std::optional<int> cpu) {
  Bytes records;
  for (const events::OpenedEvent& event : opened_.events) {
    if (!(event.attr.read_format & perfdata::read_field::lost)) continue;
    for (const events::Counter& counter : event.counters) {
      if (cpu && counter.cpu != *cpu) continue;
      const uint64_t lost = read(event, counter).value_or(perfdata::Counter()).lost;
      if (lost == 0) continue;
      perfdata::encode_side_band(perfdata::LostRecord{.samples_only = true, .count = lost},
                                 {.pid = 0, .tid = 0, .id = counter.id, .cpu = 0}, perfdata::SampleLayout(event.attr),
                                 records);
    }
  }
  return sink_->send(std::move(records));
}

Result<> Session::stop() {
  std::ignore = set_sampling(false);  // If that fails, what was recorded is still worth keeping.
  if (options_.snapshots == SessionOptions::Snapshots::also_at_end) ask_for_snapshot();
  SONDE_TRY(drain_->stop());
  SONDE_TRY(describe_losses());
  return sink_->finish();
}

}  // namespace sonde::capture
