#include "features/script/python/table_export.h"

#include <ranges>

#include <fmt/format.h>

#include "features/script/plugins/sample_facts.h"

namespace sonde::features::python {
namespace {

constexpr int host_machine = 1;

// The databases have no unsigned type.
int64_t stored(uint64_t number) { return static_cast<int64_t>(number); }

}  // namespace

TableExport::TableExport(const ScriptInput& input, Handlers& handlers, bool with_chains)
    : input_(input), handlers_(handlers), with_chains_(with_chains) {
  add_branch_types();
}

// Only hardware traces have other types than the first, but viewers of these databases expect all of them.
void TableExport::add_branch_types() {
  constexpr int jump = 1, begins = 256, ends = 512;
  constexpr std::pair<int, std::string_view> types[] = {{0, "no branch"},
                                                        {3, "call"},
                                                        {5, "return"},
                                                        {9, "conditional jump"},
                                                        {jump, "unconditional jump"},
                                                        {67, "software interrupt"},
                                                        {69, "return from interrupt"},
                                                        {19, "system call"},
                                                        {21, "return from system call"},
                                                        {33, "asynchronous branch"},
                                                        {99, "hardware interrupt"},
                                                        {129, "transaction abort"},
                                                        {begins | jump, "trace begin"},
                                                        {ends | jump, "trace end"},
                                                        {2051, "vm entry"},
                                                        {4099, "vm exit"}};
  for (const auto& [type, name] : types) handlers_.call_if_defined("branch_type_table", type, name);
  for (const auto& [type, name] : types) {
    if (type == jump || (type & (begins | ends))) continue;
    handlers_.call_if_defined("branch_type_table", type | begins, fmt::format("trace begin / {}", name));
    handlers_.call_if_defined("branch_type_table", type | ends, fmt::format("{} / trace end", name));
  }
}

void TableExport::add_machine() {
  if (!std::exchange(has_machine_, true)) handlers_.call_if_defined("machine_table", host_machine, -1, "");
}

void TableExport::note(const perfdata::SideBand& record, uint64_t time) {
  if (const auto* named = std::get_if<perfdata::CommRecord>(&record)) namings_[named->tid] = {time, named->is_exec};
  if (const auto* task = std::get_if<perfdata::TaskRecord>(&record); task && !task->is_exit)
    namings_[task->tid] = {time};
}

int64_t TableExport::add_name(const resolve::Thread& thread, int64_t thread_id) {
  const Naming naming = namings_[thread.tid];
  return names_.of({thread_id, thread.name, naming.time}, [&](int64_t id) {
    handlers_.call_if_defined("comm_table", id, *thread.name, thread_id, stored(naming.time), int{naming.is_exec});
  });
}

// A sample goes by the name of its process. A thread's own name only gets a row.
TableExport::ThreadIds TableExport::add_thread(int32_t pid, int32_t tid, resolve::Moment moment) {
  const resolve::Machine& machine = input_.recording.machine();
  const auto join = [&](int64_t name, int64_t thread) {
    names_of_threads_.of({name, thread},
                         [&](int64_t id) { handlers_.call_if_defined("comm_thread_table", id, name, thread); });
  };
  const int64_t process = threads_.of(
      {pid, pid}, [&](int64_t id) { handlers_.call_if_defined("thread_table", id, host_machine, id, pid, pid); });
  const int64_t name = add_name(machine.thread_at(pid, pid, moment), process);
  join(name, process);
  if (tid == pid) return {process, name};
  const int64_t thread = threads_.of(
      {pid, tid}, [&](int64_t id) { handlers_.call_if_defined("thread_table", id, host_machine, process, pid, tid); });
  join(name, thread);
  add_name(machine.thread_at(pid, tid, moment), thread);
  return {thread, name};
}

TableExport::PlaceIds TableExport::add_place(resolve::FrameId frame, const resolve::Function* function) {
  const resolve::FrameKey& place = input_.recording.frames()[frame];
  if (!place.dso) return {};
  const int64_t dso = dsos_.of(place.dso, [&](int64_t id) {
    handlers_.call_if_defined("dso_table", id, host_machine, place.dso->short_name(), place.dso->path(),
                              place.dso->identity().build_id.hex());
  });
  if (function && !function->has_name()) function = nullptr;
  const uint64_t start = raw(function ? function->identity().offset : place.offset);
  const int64_t symbol = symbols_.of({place.dso, function, start}, [&](int64_t id) {
    handlers_.call_if_defined("symbol_table", id, dso, stored(start),
                              stored(start + (function ? function->identity().size : 0)),
                              function ? elf_binding(*function) : 0, function ? function->name() : "unknown");
  });
  return {dso, symbol, stored(raw(place.offset) - start)};
}

int64_t TableExport::add_call_path(const HookedSample& hooked, const perfdata::Attr& attr) {
  const resolve::FrameTable& frames = input_.recording.frames();
  const resolve::Stack stack = hooked.resolver.stack(hooked.sample, attr, input_.max_stack);
  std::vector<std::pair<int64_t, int64_t>> steps = {{0, 0}};  // A symbol, or else an address. The first is the root.
  for (size_t i = stack.frames.size(); i-- > 0;) {
    const resolve::Site bare{input_.inlines ? nullptr : frames.function(stack.frames[i])};
    const auto sites = input_.inlines ? frames.sites(stack.frames[i]) : std::span(&bare, 1);
    for (const resolve::Site& site : sites | std::views::reverse) {
      const int64_t symbol = add_place(stack.frames[i], site.function).symbol;
      steps.emplace_back(symbol, symbol ? 0 : stored(raw(stack.addresses[i])));
    }
  }
  if (steps.size() == 1) return 0;
  int64_t path = 0;
  for (const std::pair<int64_t, int64_t>& step : steps) {
    path = call_paths_.of({path, step.first, step.second}, [&](int64_t id) {
      handlers_.call_if_defined("call_path_table", id, path, step.first, step.second);
    });
  }
  return path;
}

void TableExport::add_sample(const HookedSample& hooked) {
  const perfdata::Sample& sample = hooked.sample;
  const perfdata::Event& event = input_.recording.metadata().events[hooked.event];
  const int64_t event_id =
      events_.of(hooked.event, [&](int64_t id) { handlers_.call_if_defined("evsel_table", id, event.name); });
  add_machine();
  const ThreadIds who = add_thread(sample.pid, sample.tid, hooked.resolver.moment());
  const PlaceIds code = add_place(hooked.resolver.sampled_frame(sample));
  const int64_t path = with_chains_ ? add_call_path(hooked, event.attr) : 0;
  const PlaceIds data = samples_faulting_address(event.attr)
                            ? add_place(hooked.resolver.frame_in_any_mode(RuntimeAddress{sample.addr}))
                            : PlaceIds();
  constexpr int untraced = 0;  // The branch's type, flags and counts, which only a hardware trace has.
  handlers_.call_if_defined(
      "sample_table", ++samples_, event_id, host_machine, who.thread, who.name, code.dso, code.symbol, code.offset,
      stored(sample.ip), stored(sample.time), static_cast<int32_t>(sample.cpu), data.dso, data.symbol, data.offset,
      stored(sample.addr), stored(sample.period), stored(sample.weight), stored(sample.transaction),
      stored(data_source_or_none(sample, event.attr)), untraced, untraced, path, untraced, untraced, untraced,
      stored(id_or_none(sample, event.attr)), stored(stream_id_or_none(sample, event.attr)), sample.weight2);
}

void TableExport::add_switch(const perfdata::SwitchRecord& change, const perfdata::Origin& origin,
                             resolve::Moment moment) {
  add_machine();
  ThreadIds leaving = add_thread(origin.pid, origin.tid, moment);
  ThreadIds coming = change.is_cpu_wide ? add_thread(change.other_pid, change.other_tid, moment) : ThreadIds();
  if (!change.is_out) std::swap(leaving, coming);
  handlers_.call_if_defined("context_switch_table", ++switches_, host_machine, stored(origin.time),
                            static_cast<int32_t>(origin.cpu), leaving.thread, leaving.name, coming.thread, coming.name,
                            int{change.is_out} | int{change.is_preempted} << 1);
}

}  // namespace sonde::features::python
