#include "features/report/task_text.h"

#include <sys/mman.h>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

// Or the text of a long chain of forks would grow with its square.
constexpr size_t deepest_task_indent = 256;

void print_mappings(Output& out, const resolve::AddressSpace& space, size_t indent) {
  for (const resolve::Mapping& mapping : space.last_mappings()) {
    const auto letter = [&](uint32_t bit, char set) { return mapping.protection & bit ? set : '-'; };
    out.print("{:{}}  {:x}-{:x} {}{}{}{} {:08x} {} {}\n", "", indent, raw(mapping.start), raw(mapping.end),
              letter(PROT_READ, 'r'), letter(PROT_WRITE, 'w'), letter(PROT_EXEC, 'x'),
              mapping.flags & MAP_SHARED ? 's' : 'p', raw(mapping.start_offset), mapping.dso->identity().build_id.hex(),
              printable(mapping.dso->path()));
  }
}

}  // namespace

void print_tasks(Output& out, const resolve::Machine& machine, bool with_mappings) {
  std::vector<resolve::Task> tasks = machine.tasks();
  if (std::ranges::count(tasks, 0, &resolve::Task::tid) == 0)
    tasks.insert(tasks.begin(), {.name = machine.last_name(0)});
  std::multimap<int32_t, const resolve::Task*> children;
  for (const resolve::Task& task : tasks) {
    const bool has_parent =
        task.parent_tid > 0 && std::ranges::binary_search(tasks, task.parent_tid, {}, &resolve::Task::tid);
    children.emplace(has_parent ? task.parent_tid : perfdata::no_task, &task);
  }

  out.line("#      pid      tid     ppid  comm");
  std::vector<std::pair<const resolve::Task*, size_t>> pending;
  const auto adopt = [&](int32_t parent, size_t depth) {
    const auto [first, last] = children.equal_range(parent);
    for (auto child = last; child != first;) pending.emplace_back((--child)->second, depth);
    children.erase(first, last);
  };
  // Reused ids can make parents go round in a circle, so whoever is left over starts a tree too.
  while (!children.empty()) {
    adopt(children.begin()->first, 1);
    while (!pending.empty()) {
      const auto [task, depth] = pending.back();
      pending.pop_back();
      const size_t indent = task->tid == 0 ? 0 : std::min(depth, deepest_task_indent);
      out.print("  {:8} {:8} {:8} |{:{}}{}\n", task->pid, task->tid, task->parent_tid, "", indent,
                printable(*task->name));
      if (with_mappings && task->space && task->pid == task->tid) print_mappings(out, *task->space, 30 + indent);
      if (task->tid != perfdata::no_task) adopt(task->tid, depth + 1);
    }
  }
}

void print_thread_counts(Output& out, const ThreadCounts& counts, const perfdata::EventTable& events) {
  std::map<uint32_t, size_t> widths;  // Of the events that were read.
  size_t pid_width = 3, tid_width = 3;
  for (const auto& [thread, values] : counts) {
    pid_width = std::max(pid_width, fmt::formatted_size("{}", thread.first));
    tid_width = std::max(tid_width, fmt::formatted_size("{}", thread.second));
    for (const auto& [event, value] : values) {
      widths[event] = std::max({widths[event], events[event].name.size(), fmt::formatted_size("{}", value)});
    }
  }
  out.print("# {:>{}}  {:>{}}", "PID", pid_width, "TID", tid_width);
  for (const auto& [event, width] : widths) out.print("  {:>{}}", printable(events[event].name), width);
  out.line();
  for (const auto& [thread, values] : counts) {
    out.print("  {:{}}  {:{}}", thread.first, pid_width, thread.second, tid_width);
    for (const auto& [event, width] : widths)
      out.print("  {:{}}", values.contains(event) ? values.at(event) : 0, width);
    out.line();
  }
}

}  // namespace sonde::features
