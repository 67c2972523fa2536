#include "features/trace/syscall_capture.h"

#include "features/trace/call_events.h"
#include "kernel/machine.h"
#include "tracepoints/syscalls/event_names.h"

namespace sonde::features {
namespace {

using tracepoints::ArgumentKind;
using tracepoints::Syscall;

void drop_stack_fields(perfdata::Attr& attr) {
  namespace field = perfdata::sample_field;
  attr.sample_type &= ~(field::callchain | field::regs_user | field::stack_user | field::branch_stack);
  attr.sample_regs_user = attr.branch_sample_type = attr.sample_stack_user = 0;
}

bool counts_page_faults(const perfdata::Attr& attr) {
  return attr.type == perfdata::event_type::software && (attr.config == perfdata::software_event::minor_faults ||
                                                         attr.config == perfdata::software_event::major_faults);
}

bool takes_descriptor(const Syscall& call) { return call.takes(ArgumentKind::fd) || call.takes(ArgumentKind::dirfd); }

bool has_copies(const Syscall& call) { return call.copies.front().extent != kernel::copy_nothing; }

}  // namespace

SyscallCapture& SyscallCapture::add_to(capture::LiveOptions& options, kernel::Kernel& kernel, Notes& notes) {
  auto made = std::make_unique<SyscallCapture>(kernel, notes);
  SyscallCapture& calls = *made;
  options.features.insert(options.features.begin(), std::move(made));
  return calls;
}

Result<TraceChoice> SyscallCapture::choose(const TraceRequests& requests) const {
  return choose_trace_events(requests, table_, [this](const std::string& word) {
    Output nowhere;
    Notes unheard(nowhere);
    return events::plan_sampling(kernel_, {.requests = {{word}}}, {}, {}, unheard).has_value();
  });
}

Result<> SyscallCapture::request_events(capture::SessionOptions& session, const TraceChoice& choice, Purpose purpose) {
  purpose_ = purpose;
  tracepoints::SyscallSet printed = choice.calls;
  for (const events::EventRequest& event : choice.events) {
    if (purpose == Purpose::lines) printed |= calls_entered_by(event.text, table_);
  }
  const bool follows_descriptors = purpose != Purpose::summary && (printed & table_.where(takes_descriptor)).any();
  if (choice.calls.any() || follows_descriptors) {
    const std::string tracefs = SONDE_TRY(kernel::find_tracefs(kernel_));
    if (!kernel_.open_folder(tracefs + "/events/raw_syscalls")) {
      return fail("cannot trace system calls", "this kernel has no raw_syscalls tracepoints",
                  "use one that was built with CONFIG_FTRACE_SYSCALLS");
    }
    add_call_events(choice.calls, follows_descriptors,
                    session.sampling.call_graph.mode != events::CallGraph::Mode::none);
    if (purpose != Purpose::summary) add_path_events(tracefs);
  }
  session.selection.requests = requests_;
  session.selection.requests.insert(session.selection.requests.end(), choice.events.begin(), choice.events.end());
  return {};
}

void SyscallCapture::add_call_events(const tracepoints::SyscallSet& shown, bool follows_descriptors, bool has_stacks) {
  calls_ = shown;
  if (follows_descriptors) calls_ |= table_.where(std::mem_fn(&Syscall::changes_descriptors));
  if (shown.any() || !has_stacks)
    add_event(Use::entry, "raw_syscalls:sys_enter", tracepoints::syscall_filter(has_stacks ? shown : calls_));
  // These two return under another number.
  tracepoints::SyscallSet exits = calls_;
  if ((calls_ & table_.matching("execveat")).any()) exits |= table_.matching("execve");
  if ((calls_ & table_.matching("*sigreturn")).any()) exits.set(tracepoints::syscall_slot(-1));
  add_event(Use::exit, "raw_syscalls:sys_exit", tracepoints::syscall_filter(exits));
  if (const auto unshown = calls_ & ~tracepoints::with_same_numbers(shown); has_stacks && unshown.any()) {
    add_event(Use::unshown_entry, "raw_syscalls:sys_enter", tracepoints::syscall_filter(unshown));
  }
}

void SyscallCapture::add_path_events(const std::string& tracefs) {
  if ((calls_ & table_.where(has_copies)).none()) return;
  for (const std::string& name : kernel::names_in(kernel_, tracefs + "/events/probe")) {
    if (name.starts_with("vfs_getname")) add_event(Use::probed_path, "probe:" + name);
  }
  // A path that could not be read when execve began is gone when it returns.
  if ((calls_ & table_.matching("execve*")).any()) add_event(Use::exec_path, "sched:sched_process_exec");
  if (kernel_.credentials().may_monitor) return add_event(Use::copies, "bpf-output");
  warn_of_missing_copies({"this user may not load BPF programs", {}, "run as root, or with CAP_BPF and CAP_PERFMON"});
}

void SyscallCapture::add_event(Use use, std::string text, std::string filter) {
  uses_.push_back(use);
  requests_.push_back({std::move(text), std::move(filter)});
}

void SyscallCapture::add_events(capture::LiveRun&, events::Plan& plan) {
  namespace field = perfdata::sample_field;
  for (size_t i = 0; i < plan.size(); ++i) {
    events::PlannedEvent& event = plan[i];
    perfdata::Attr& attr = event.attr;
    // Where the copy ends before the stack does, the kernel's frame pointer chain may take over.
    attr.exclude_callchain_user &= purpose_ == Purpose::recording;
    if (keeps_cpus) attr.sample_type |= field::cpu;
    if (i >= uses_.size()) {
      if (!counts_page_faults(attr)) continue;
      attr.sample_type |= field::addr;
      attr.sample_period = 1;
      attr.freq = 0;
      for (events::PlannedEvent& other : plan) other.attr.mmap_data |= other.attr.mmap;
      continue;
    }
    attr.sample_period = 1;
    attr.freq = 0;
    // perf prints the stack of a recorded call's exit.
    const bool keeps_stack = uses_[i] == Use::entry || (uses_[i] == Use::exit && purpose_ == Purpose::recording);
    if (!keeps_stack) drop_stack_fields(attr);
    attr.exclude_callchain_kernel = attr.samples(field::callchain) && !kernel_frames;
    if (purpose_ != Purpose::recording)
      attr.sample_type &= ~(field::ip | field::period | (keeps_cpus ? 0 : uint64_t{field::cpu}));
    if (uses_[i] == Use::exec_path) {
      event.name = tracepoints::exec_event_name;
    } else if (uses_[i] == Use::copies) {
      // A BPF program cannot write to an event that children inherit, so it picks the processes itself.
      event.name = tracepoints::copies_event_name;
      event.follows_cpus = true;
      attr.inherit = attr.enable_on_exec = 0;
      attr.sample_type |= field::raw | (purpose_ == Purpose::recording ? field::cpu | field::period : 0);
    }
  }
}

Result<std::vector<perfdata::Event>> SyscallCapture::change_events(capture::LiveRun& run, const perfdata::EventTable&) {
  start_copier(run.session().opened(), run.session().target(), run.workload_pid());
  return {};
}

void SyscallCapture::start_copier(const events::OpenedEvents& opened, const capture::Target& target, int workload_pid) {
  const auto use = std::ranges::find(uses_, Use::copies);
  if (use == uses_.end()) return;
  kernel::CopierSettings settings{.follows_children = target.inherit};
  // A CPU has an event for each cgroup, which takes copies only while a task of that cgroup runs.
  std::vector<std::map<int, int>> outputs(1);
  for (const events::Counter& counter : opened.events[use - uses_.begin()].counters) {
    if (outputs.back().contains(counter.cpu)) outputs.emplace_back();
    outputs.back()[counter.cpu] = counter.fd.get();
  }
  for (uint32_t number = 0; number < calls_.size(); ++number) {
    if (calls_[number] && has_copies(table_[number])) settings.copies[number] = table_[number].copies;
  }
  if (target.kind != capture::Target::Kind::cpus) settings.processes.emplace();
  if (target.kind == capture::Target::Kind::workload) settings.processes->push_back(workload_pid);
  for (const capture::Task& task : target.tasks) settings.processes->push_back(task.pid);
  for (std::map<int, int>& by_cpu : outputs) {
    settings.outputs = std::move(by_cpu);
    auto copier = kernel::start_argument_copier(kernel_, settings, notes_);
    if (!copier) {
      copiers_.clear();
      return warn_of_missing_copies(copier.error());
    }
    copiers_.push_back(*std::move(copier));
  }
}

void SyscallCapture::warn_of_missing_copies(const Error& cause) const {
  const bool has_probe = std::ranges::count(uses_, Use::probed_path) > 0;
  notes_.warn({has_probe ? "socket addresses, and the paths of calls that take two, will show as pointers"
                         : "paths and socket addresses will show as pointers",
               cause.summary(), cause.remedy});
}

}  // namespace sonde::features
