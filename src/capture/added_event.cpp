#include "capture/added_event.h"

#include "events/sample_settings.h"

namespace sonde::capture {

perfdata::Attr& add_event(kernel::Kernel& kernel, const AddedEvent& added, events::Plan& plan) {
  namespace field = perfdata::sample_field;
  for (events::PlannedEvent& event : plan) event.attr.sample_type |= field::identifier;
  const perfdata::Attr first = plan.front().attr;
  perfdata::Attr attr{.type = added.type, .config = added.config, .sample_period = 1};
  attr.sample_type = field::identifier | field::ip | field::tid | field::time | field::period |
                     (first.sample_type & (field::cpu | field::cgroup));
  attr.read_format = perfdata::read_field::id | perfdata::read_field::lost;
  attr.disabled = attr.sample_id_all = 1;
  attr.inherit = first.inherit;
  attr.enable_on_exec = first.enable_on_exec;
  attr.use_clockid = first.use_clockid;
  attr.clockid = first.clockid;
  if (added.has_callchain) attr.sample_type |= field::callchain;
  if (added.stack_copy != 0) {
    attr.sample_type |= field::regs_user | field::stack_user;
    attr.sample_regs_user = events::parse_registers(kernel.architecture(), "").value_or(0);
    attr.sample_stack_user = added.stack_copy;
  }
  const bool is_tracepoint = added.type == perfdata::event_type::tracepoint;
  plan.push_back(
      {attr, std::string(added.name), is_tracepoint ? "tracepoint" : "software", {}, {}, plan.front().cgroup});
  return plan.back().attr;
}

}  // namespace sonde::capture
