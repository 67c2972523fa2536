#include "features/trace/event_roles.h"

#include "tracepoints/syscalls/event_names.h"

namespace sonde::features {
namespace {

EventRole tracepoint_role(const perfdata::Event& event, const tracepoints::Tracepoint& tracepoint) {
  using Kind = EventRole::Kind;
  const tracepoints::Field *id = tracepoint.field("id"), *arguments = tracepoint.field("args");
  const tracepoints::Field *result = tracepoint.field("ret"), *path = tracepoint.field("pathname");
  const tracepoints::Field* program = tracepoint.field("filename");
  if (tracepoint.name == "raw_syscalls:sys_enter" && id && arguments) {
    return {Kind::entry, false, &tracepoint, id, arguments};
  }
  if (tracepoint.name == "raw_syscalls:sys_exit" && id && result) return {Kind::exit, false, &tracepoint, id, result};
  if (tracepoint.name.starts_with("probe:vfs_getname") && path) {
    return {Kind::probed_path, false, &tracepoint, nullptr, path};
  }
  if (tracepoint.name == "sched:sched_process_exec" && program) {
    return {Kind::exec_path, event.name != tracepoints::exec_event_name, &tracepoint, nullptr, program};
  }
  return {Kind::other, true, &tracepoint};
}

EventRole role_of(const perfdata::Event& event, const tracepoints::Formats& formats) {
  using Kind = EventRole::Kind;
  namespace software = perfdata::software_event;
  const perfdata::Attr& attr = event.attr;
  if (attr.type == perfdata::event_type::tracepoint) {
    if (const auto* tracepoint = formats.find(attr.config)) return tracepoint_role(event, *tracepoint);
  } else if (attr.type == perfdata::event_type::software) {
    if (attr.is_dummy()) return {};
    if (attr.config == software::bpf_output && event.name == tracepoints::copies_event_name) return {Kind::copy};
    if (attr.samples(perfdata::sample_field::addr)) {
      if (attr.config == software::minor_faults) return {Kind::minor_fault, true};
      if (attr.config == software::major_faults) return {Kind::major_fault, true};
    }
  }
  return {Kind::other, true};
}

}  // namespace

std::vector<EventRole> assign_roles(const perfdata::EventTable& events, const tracepoints::Formats& formats) {
  std::vector<EventRole> roles;
  roles.reserve(events.size());
  for (const perfdata::Event& event : events.all()) roles.push_back(role_of(event, formats));
  return roles;
}

}  // namespace sonde::features
