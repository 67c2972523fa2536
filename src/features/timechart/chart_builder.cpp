#include "features/timechart/chart_builder.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

constexpr std::pair<StretchKind, std::string_view> charted_calls[] = {
    {StretchKind::disk_read, "read,pread64,readv,preadv"},
    {StretchKind::disk_write, "write,pwrite64,writev,pwritev"},
    {StretchKind::sync, "sync,sync_file_range,fsync,fdatasync,msync"},
    {StretchKind::receive, "recvfrom,recvmmsg,recvmsg"},
    {StretchKind::send, "sendto,sendmsg,sendmmsg"},
    {StretchKind::poll, "epoll_pwait,epoll_wait,poll,ppoll,pselect6,select"},
};

class ChartBuilder {
 public:
  using Hit = profile::TracepointHit;

  ChartBuilder(profile::TracepointPass& pass, const ChartOptions& options) : pass_(pass), options_(options) {
    note("");
  }

  bool listen() {
    const auto on = [&](std::string_view name, std::string_view fields,
                        const profile::TracepointPass::Handler& handler) {
      return pass_.on(name, fields, [this, handler](const Hit& hit) {
        chart_.start = std::min(chart_.start, hit.sample.time);
        chart_.end = std::max(chart_.end, hit.sample.time);
        handler(hit);
      });
    };
    bool is_found = on("sched:sched_switch", "prev_pid,prev_comm,prev_state,next_pid,next_comm",
                       std::bind_front(&ChartBuilder::change, this));
    for (const char* name : {"sched:sched_wakeup", "sched:sched_wakeup_new", "sched:sched_waking"})
      on(name, "pid,comm", std::bind_front(&ChartBuilder::wake, this));
    if (!options_.only_tasks) {
      is_found |= on("power:cpu_idle", "state,cpu_id", std::bind_front(&ChartBuilder::change_idle, this));
      is_found |= on("power:cpu_frequency", "state,cpu_id", std::bind_front(&ChartBuilder::change_frequency, this));
    }
    for (const auto& [kind, calls] : charted_calls) {
      for (const std::string_view call : split_list(calls)) {
        on(fmt::format("syscalls:sys_enter_{}", call), "fd?", std::bind_front(&ChartBuilder::enter_call, this));
        is_found |= on(fmt::format("syscalls:sys_exit_{}", call), "ret",
                       std::bind_front(&ChartBuilder::leave_call, this, kind, call));
      }
    }
    return is_found;
  }

  Chart finish(const perfdata::CpuTopology& topology) {
    if (chart_.start > chart_.end) return {};
    for (auto& [tid, task] : tasks_) end_state(task, chart_.end);
    add_cpu_rows(topology);
    std::map<int32_t, size_t> rows;
    for (const int32_t tid : shown_tasks()) {
      Task& task = tasks_[tid];
      const std::string label = fmt::format("{} ({})", printable(task.name), tid);
      if (!task.states.done.empty()) rows[tid] = chart_.rows.size();
      add_row(label, task.states);
      add_row(label + " I/O", task.calls);
    }
    for (const auto& [time, from, to] : wakeups_) {
      if (rows.contains(from) && rows.contains(to)) chart_.wakeups.push_back({time, rows[from], rows[to]});
    }
    return std::move(chart_);
  }

 private:
  struct Lane {
    void end(uint64_t time) {
      if (!open) return;
      open->end = std::max(open->start, time);
      done.push_back(*std::exchange(open, std::nullopt));
    }
    std::optional<Stretch> open;
    std::vector<Stretch> done;
  };
  struct Task {
    std::string name;
    Lane states, calls;
    uint64_t busy = 0;
    std::optional<int32_t> fd;  // Of the call that it is in.
  };
  struct Cpu {
    Lane tasks, idle, frequency;
    int32_t tid = 0;
  };

  uint32_t note(const std::string& text) {
    const auto [known, is_new] = notes_.try_emplace(text, chart_.notes.size());
    if (is_new) chart_.notes.push_back(text);
    return known->second;
  }

  Task& task(int32_t tid, std::string_view name) {
    Task& found = tasks_[tid];
    found.name = name;
    return found;
  }

  void highlight_last(Lane& lane, std::string_view name) const {
    Stretch& last = lane.done.back();
    if (options_.highlight.empty() || last.kind != StretchKind::running) return;
    const std::optional<uint64_t> length = parse_unsigned(options_.highlight);
    if (length ? last.end - last.start >= *length : name == options_.highlight) last.kind = StretchKind::highlighted;
  }

  void end_state(Task& task, uint64_t time) const {
    if (!task.states.open) return;
    task.states.end(time);
    const Stretch& last = task.states.done.back();
    if (last.kind == StretchKind::running) task.busy += last.end - last.start;
    highlight_last(task.states, task.name);
  }

  uint32_t stack_note(const Hit& hit) {
    std::string text;
    for (const resolve::FrameId frame : hit.stack(16)) text += "\n" + pass_.function_name(frame);
    return note(text);
  }

  void change(const Hit& hit) {
    constexpr uint64_t uninterruptible = 2, any_sleep = 0xff;
    const uint64_t time = hit.sample.time;
    Cpu& cpu = cpus_[hit.sample.cpu];
    if (cpu.tasks.open) {
      cpu.tasks.open->note = note(fmt::format("{} ({})", printable(hit.text(1)), hit.int32(0)));
      cpu.tasks.end(time);
      highlight_last(cpu.tasks, hit.text(1));
    }
    if (hit.int32(0) != 0) {
      Task& leaving = task(hit.int32(0), hit.text(1));
      end_state(leaving, time);
      const uint64_t state = hit.number(2) & any_sleep;
      if (state == 0 || state == uninterruptible)
        leaving.states.open = {
            .start = time, .kind = state ? StretchKind::blocked : StretchKind::waiting, .note = stack_note(hit)};
    }
    cpu.tid = hit.int32(3);
    if (cpu.tid == 0) return;
    Task& coming = task(cpu.tid, hit.text(4));
    end_state(coming, time);
    coming.states.open = {.start = time, .note = note(fmt::format("CPU {}", hit.sample.cpu))};
    cpu.tasks.open = {.start = time};
  }

  void wake(const Hit& hit) {
    Task& woken = task(hit.int32(0), hit.text(1));
    if (woken.states.open && woken.states.open->kind != StretchKind::blocked) return;
    end_state(woken, hit.sample.time);
    woken.states.open = {.start = hit.sample.time, .kind = StretchKind::waiting, .note = stack_note(hit)};
    wakeups_.emplace_back(hit.sample.time, cpus_[hit.sample.cpu].tid, hit.int32(0));
  }

  void change_idle(const Hit& hit) {
    Lane& lane = cpus_[hit.int32(1)].idle;
    lane.end(hit.sample.time);
    if (hit.int32(0) < 0) return;  // It has woken.
    const float depth = std::min(0.4F + 0.15F * static_cast<float>(hit.int32(0)), 1.0F);
    lane.open = {hit.sample.time, 0, StretchKind::idle, depth, note(fmt::format("state {}", hit.int32(0)))};
  }

  // The height is in kHz until the highest is known.
  void change_frequency(const Hit& hit) {
    Lane& lane = cpus_[hit.int32(1)].frequency;
    lane.end(hit.sample.time);
    lane.open = {hit.sample.time, 0, StretchKind::frequency, static_cast<float>(hit.number(0)),
                 note(fmt::format("{} MHz", hit.number(0) / 1000))};
    highest_frequency_ = std::max(highest_frequency_, lane.open->height);
  }

  void enter_call(const Hit& hit) {
    Task& caller = task(hit.sample.tid, *hit.resolver().thread().name);
    caller.calls.open = {.start = hit.sample.time};
    caller.fd = hit.has(0) ? std::optional(hit.int32(0)) : std::nullopt;
  }

  void leave_call(StretchKind kind, std::string_view name, const Hit& hit) {
    Task& caller = tasks_[hit.sample.tid];
    std::optional<Stretch> call = std::exchange(caller.calls.open, std::nullopt);
    const auto result = static_cast<int64_t>(hit.number(0));
    if (!call || (result == -EAGAIN && options_.skips_eagain)) return;
    const bool has_failed = result < 0 && result > -4096;
    call->kind = has_failed ? StretchKind::failed : kind;
    call->end = std::max(hit.sample.time, call->start + options_.least_io_time);
    call->note = note(fmt::format("{}({}){}", name, caller.fd ? std::to_string(*caller.fd) : "",
                                  has_failed ? ", " + errno_text(static_cast<int>(-result)) : ""));
    caller.busy += call->end - call->start;
    std::vector<Stretch>& done = caller.calls.done;
    if (!done.empty() && done.back().note == call->note &&
        call->start <= done.back().end + options_.io_merge_distance) {
      done.back().end = call->end;
      return;
    }
    // One that was drawn longer than it took gives way.
    if (!done.empty()) done.back().end = std::max(done.back().start, std::min(done.back().end, call->start));
    done.push_back(*call);
  }

  void add_row(std::string label, Lane& lane) {
    if (lane.done.empty()) return;
    chart_.end = std::max(chart_.end, lane.done.back().end);
    chart_.rows.push_back({std::move(label), std::move(lane.done)});
  }

  void add_cpu_rows(const perfdata::CpuTopology& topology) {
    std::vector<std::tuple<int32_t, int32_t, uint32_t>> order;
    for (const auto& [number, cpu] : cpus_) {
      const bool is_placed = options_.by_topology && number < topology.places.size();
      order.emplace_back(is_placed ? topology.places[number].socket : 0, is_placed ? topology.places[number].core : 0,
                         number);
    }
    std::ranges::sort(order);
    for (const auto& [socket, core, number] : order) {
      Cpu& cpu = cpus_[number];
      for (Lane* lane : {&cpu.tasks, &cpu.idle, &cpu.frequency}) lane->end(chart_.end);
      for (Stretch& stretch : cpu.frequency.done) stretch.height /= highest_frequency_;
      add_row(fmt::format("CPU {}", number), cpu.tasks);
      add_row(fmt::format("CPU {} idle", number), cpu.idle);
      add_row(fmt::format("CPU {} frequency", number), cpu.frequency);
    }
  }

  std::vector<int32_t> shown_tasks() const {
    constexpr uint64_t busy_enough = 10'000'000;
    std::vector<int32_t> shown;
    if (options_.only_power || options_.least_tasks == 0) return shown;
    for (const auto& [tid, task] : tasks_) {
      const bool is_named =
          std::ranges::count(options_.tasks, task.name) || std::ranges::count(options_.tasks, std::to_string(tid));
      if (options_.tasks.empty() ? task.busy > 0 : is_named) shown.push_back(tid);
    }
    if (!options_.tasks.empty()) return shown;
    std::ranges::stable_sort(shown, std::greater(), [&](int32_t tid) { return tasks_.at(tid).busy; });
    while (shown.size() > options_.least_tasks && tasks_.at(shown.back()).busy < busy_enough) shown.pop_back();
    std::ranges::sort(shown);
    return shown;
  }

  profile::TracepointPass& pass_;
  const ChartOptions& options_;
  Chart chart_;
  absl::flat_hash_map<std::string, uint32_t> notes_;
  std::map<int32_t, Task> tasks_;
  std::map<uint32_t, Cpu> cpus_;
  std::vector<std::tuple<uint64_t, int32_t, int32_t>> wakeups_;
  float highest_frequency_ = 1;
};

}  // namespace

std::vector<std::string> io_tracepoints() {
  std::vector<std::string> names;
  for (const auto& [kind, calls] : charted_calls) {
    for (const std::string_view call : split_list(calls))
      names.insert(names.end(),
                   {fmt::format("syscalls:sys_enter_{}", call), fmt::format("syscalls:sys_exit_{}", call)});
  }
  return names;
}

Result<Chart> build_chart(resolve::Recording& recording, const ChartOptions& options, Notes& notes) {
  profile::TracepointPass pass(recording, notes);
  ChartBuilder builder(pass, options);
  const std::string what = "cannot draw a chart of " + printable(recording.metadata().path);
  const std::string remedy = "record with 'sonde timechart record'";
  if (!builder.listen()) return fail(what, "it has no switches, power events or calls for input and output", remedy);
  SONDE_TRY(pass.run());
  return builder.finish(recording.metadata().features.cpu_topology());
}

}  // namespace sonde::features
